"""The base of every schema, and one-line messages for input that breaks one."""

from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    ValidationError,
    model_validator,
)

from rewardsmith.core.errors import InputError, unknown_name

MAX_CODE_CHARACTERS = 100_000
MAX_TEXT_CHARACTERS = 20_000

# PostgreSQL cannot store a NUL.
_NO_NUL = r"^[^\x00]*$"
Code = Annotated[str, StringConstraints(max_length=MAX_CODE_CHARACTERS, pattern=_NO_NUL)]
Words = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, min_length=1, max_length=MAX_TEXT_CHARACTERS, pattern=_NO_NUL
    ),
]
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class Record(BaseModel):
    """Data that Rewardsmith wrote itself. Field docstrings become the API's descriptions."""

    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)


class Input(Record):
    """Data that a user wrote: an unknown field is refused, with the nearest valid name."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, data: Any) -> Any:
        for name in data if isinstance(data, dict) else ():
            if name not in cls.model_fields:
                raise ValueError(unknown_name("field", str(name), cls.model_fields))
        return data


Schema = TypeVar("Schema", bound=BaseModel)


def parse(schema: type[Schema], data: object) -> Schema:
    """Validate a user's data, or raise an `InputError` that names each bad field."""
    try:
        return schema.model_validate(data)
    except ValidationError as error:
        causes = [
            ": ".join(filter(None, [".".join(map(str, item["loc"])), item["msg"]]))
            for item in error.errors()[:5]
        ]
        raise InputError("; ".join(causes).replace("Value error, ", "")) from None
