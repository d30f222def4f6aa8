"""Lists in pages. A cursor names the last row seen, so new rows never shift a page."""

from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar

from fastapi import Depends, Query
from sqlalchemy import Select, tuple_
from sqlalchemy.orm import Session

from rewardsmith.core.schemas.base import Record
from rewardsmith.core.store.tables import Call, Candidate, Job, Upload

Item = TypeVar("Item")
Row = TypeVar("Row")
Listed = type[Job | Candidate | Call | Upload]
_CURSOR = r"^([0-9]{1,12}\.[0-9]{1,20}_[0-9a-zA-Z_-]{1,100})?$"


class Page(Record, Generic[Item]):
    items: list[Item]
    next_cursor: str | None = None
    """Pass it as `cursor` to get the next page. Null on the last."""


@dataclass
class Paging:
    cursor: str
    limit: int

    def rows(
        self, session: Session, table: Listed, query: Select[Row], newest_first: bool = False
    ) -> tuple[list[Row], str | None]:
        order = (table.created_at, table.id)
        if self.cursor:
            created_at, _, id = self.cursor.partition("_")
            last = (float(created_at), id)
            query = query.where(tuple_(*order) < last if newest_first else tuple_(*order) > last)
        query = query.order_by(*(column.desc() if newest_first else column for column in order))
        rows: list[Any] = list(session.scalars(query.limit(self.limit + 1)))
        if len(rows) <= self.limit:
            return rows, None
        rows.pop()
        return rows, f"{rows[-1].created_at!r}_{rows[-1].id}"


async def _paging(
    cursor: Annotated[str, Query(pattern=_CURSOR, description="A page's `next_cursor`.")] = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Paging:
    return Paging(cursor, limit)


PagingDep = Annotated[Paging, Depends(_paging)]
