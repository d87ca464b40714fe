"""modelrank as a nightly Dagster asset, with the contract as its check: dagster dev -f pipelines/dagster_job.py"""

from collections.abc import Iterator
from pathlib import Path

import dagster as dg

import modelrank

CONTRACT = dg.AssetCheckSpec("contract", asset="selection", description="All candidates can be compared.")


class SelectionConfig(dg.Config):
    job_file: str = str(Path(__file__).with_name("randhie.toml"))


@dg.asset(check_specs=[CONTRACT], retry_policy=dg.RetryPolicy(max_retries=2, delay=60), output_required=False)
def selection(context: dg.AssetExecutionContext, config: SelectionConfig) -> Iterator[object]:
    try:
        # A step's retries share Dagster's run id, so they publish once.
        result = modelrank.run(
            config.job_file,
            run_id=context.run.run_id,
            as_of=context.run.tags.get(".dagster/scheduled_execution_time"),
        )
    except modelrank.ContractError as refusal:
        yield dg.AssetCheckResult(passed=False, metadata={"violations": refusal.violations.height})
        raise dg.Failure(str(refusal), allow_retries=False) from None
    except modelrank.ConfigError as error:
        raise dg.Failure(str(error), allow_retries=False) from None
    yield dg.MaterializeResult(
        metadata={"candidates": result.table.height, "segments": result.winners.height},
        check_results=[
            dg.AssetCheckResult(
                passed=result.violations.is_empty(),
                severity=dg.AssetCheckSeverity.WARN,
                metadata={"violations": result.violations.height},
            )
        ],
    )


nightly = dg.ScheduleDefinition(name="nightly", target=selection, cron_schedule="30 2 * * *", execution_timezone="UTC")
defs = dg.Definitions(assets=[selection], schedules=[nightly])
