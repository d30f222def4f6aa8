"""Eureka's protocol: every candidate that runs is trained in full, and the highest peak wins."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import mean
from typing import NamedTuple

from benchmarks.orders import StockOrder, StockResult
from benchmarks.processes import run_stock, run_stock_series
from rewardsmith.core.schemas.check import CheckResult

AT_A_TIME = 2
# Defects that only a validator notices. A script would train these rewards.
_SILENT = {"mixes-environments", "not-finite", "constant"}


class Setting(NamedTuple):
    envs: int
    threads: int
    seconds_to_plateau: float
    steps_to_plateau: int


def runs(checked: CheckResult) -> bool:
    return {f.code for f in checked.findings if f.level == "error"} <= _SILENT


def train_all(orders: list[StockOrder]) -> tuple[list[StockResult], float]:
    """Each in a fresh process, two at a time. Also the seconds that all took."""
    started = time.perf_counter()
    with ThreadPoolExecutor(AT_A_TIME) as pool:
        results = list(pool.map(run_stock, orders))
    return results, time.perf_counter() - started


def scores_of(orders: list[StockOrder]) -> list[float]:
    """The evaluated score of each. These trainings are not timed."""
    half = -(-len(orders) // AT_A_TIME)
    shares = [orders[first : first + half] for first in range(0, len(orders), half)]
    with ThreadPoolExecutor(AT_A_TIME) as pool:
        return [result.score for share in pool.map(run_stock_series, shares) for result in share]


def with_setting(order: StockOrder, envs: int, threads: int) -> StockOrder:
    training = order.training.model_copy(update={"envs": envs})
    return order.model_copy(update={"training": training, "threads": threads})


def sweep(reference: StockOrder) -> list[Setting]:
    """Settings for rsl_rl, best first, by the time that the reference needs for 95% of its plateau.

    Two seeds run at once, as in the protocol. The plateau is the best that any setting holds over
    its last quarter.
    """
    envs, curves = reference.training.envs, {}
    for setting in [(envs, 1), (2 * envs, 1), (4 * envs, 1), (2 * envs, 2)]:
        order = with_setting(reference, *setting).model_copy(update={"evaluate": False})
        results, _ = train_all([order.model_copy(update={"seed": s}) for s in range(AT_A_TIME)])
        points = zip(*(result.curve for result in results), strict=True)
        curves[setting] = [tuple(map(mean, zip(*point, strict=True))) for point in points]

    plateau = max(mean(s for *_, s in curve[len(curve) * 3 // 4 :]) for curve in curves.values())
    settings = []
    for setting, curve in curves.items():
        if reached := next((point for point in curve if point[2] >= 0.95 * plateau), None):
            settings.append(Setting(*setting, reached[1], int(reached[0])))
    return sorted(settings, key=lambda setting: setting.seconds_to_plateau)


def winner(results: list[StockResult]) -> int:
    return max(range(len(results)), key=lambda index: results[index].peak)


def within(results: list[StockResult], seconds: float) -> list[StockResult]:
    """The first trainings, as many as end within that time. At least the first pair."""
    free_at = [0.0] * AT_A_TIME
    for count, result in enumerate(results):
        free_at = sorted([free_at[0] + result.process_seconds, *free_at[1:]])
        if count >= AT_A_TIME and free_at[-1] > seconds:
            return results[:count]
    return results
