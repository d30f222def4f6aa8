"""What is asked of the stock trainer, and what it reports."""

from pydantic import BaseModel

from rewardsmith.core.schemas.job import Training


class StockOrder(BaseModel):
    env: str
    code: str
    scale: float
    training: Training
    seed: int = 0
    threads: int = 1
    evaluate: bool = True


class StockResult(BaseModel):
    curve: list[tuple[int, float, float]] = []
    """Steps, seconds of training, and the training score."""
    training_seconds: float = 0.0
    process_seconds: float = 0.0
    score: float | None = None
    error: str | None = None
    """What ended the training early."""

    @property
    def peak(self) -> float:
        return max((score for *_, score in self.curve), default=float("-inf"))
