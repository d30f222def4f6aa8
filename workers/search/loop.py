"""The path of a job.

Every step keeps what it did in the database and skips what is there already. So after a crash,
a manual reply or a resume, the job simply runs again from the top.
"""

from rewardsmith.core.errors import ProviderError
from rewardsmith.core.store.errands import Abandoned
from rewardsmith.workers.search.calls import Calls, Interrupted, OutOfBudget, OutOfReplies
from rewardsmith.workers.search.confirm import confirm, fix_winner
from rewardsmith.workers.search.design import design_round
from rewardsmith.workers.search.endings import COMPLETED, Ending, ending_for
from rewardsmith.workers.search.entrants import admitting_submissions, enter_starters
from rewardsmith.workers.search.export import export_winner
from rewardsmith.workers.search.preflight import preflight
from rewardsmith.workers.search.rounds import close_round, run_race
from rewardsmith.workers.search.run import Run


def run_job(run: Run) -> None:
    calls = Calls(run.store, run.job, run.should_stop)
    if run.searching:
        preflight(run, calls)
        enter_starters(run)
        with admitting_submissions(run):
            try:
                ending = search(run, calls)
            except (Abandoned, Interrupted) as cause:
                ending = ending_for(run, cause)
        fix_winner(run, ending)
    confirm(run)
    export_winner(run)


def search(run: Run, calls: Calls) -> Ending:
    """Rounds of design and racing. Each round's prompts reflect on the rounds before it."""
    ending = COMPLETED
    for iteration in range(run.job.rounds_done + 1, run.spec.iterations + 1):
        run.begin("design", iteration)
        try:
            design_round(run.store, run.job.id, iteration, calls)
        except (OutOfReplies, OutOfBudget, ProviderError) as cause:
            ending = ending_for(run, cause)
            if ending.error and not run.job.best_id:
                raise
            break
        run_race(run)
        if failure := close_round(run, iteration):
            return failure
    run_race(run)  # a round that was cut short, or the user's own rewards
    return ending
