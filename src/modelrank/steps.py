"""The steps in order: read, check, sum, score, rank, compare, choose."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from modelrank.contract.candidates import admitted, candidate_violations, family_violations, with_sums
from modelrank.contract.declared import in_segments, settle_facts
from modelrank.contract.fit_kind import fit_violations, suspects
from modelrank.contract.rows import label_violations, row_violations
from modelrank.contract.segments import segment_violations, without_a_criterion
from modelrank.contract.summary import checked_summaries
from modelrank.contract.verdict import refusal, violation_table
from modelrank.core.files import Source
from modelrank.core.labels import CANDIDATE, is_among, segment_fields, with_segment_columns
from modelrank.core.settings import Settings
from modelrank.core.tables import Tallies, Violations
from modelrank.core.tuning import Tuning
from modelrank.read.ids.labels import with_spellings
from modelrank.read.inputs import Input
from modelrank.read.models import read_models, read_summaries
from modelrank.read.residuals import read_residuals
from modelrank.scan.bins import winners_bins
from modelrank.scan.census import take_census
from modelrank.scan.passes import second_look, tally_groups, with_families
from modelrank.scan.workers import Workers
from modelrank.score.blocks import PairedTest
from modelrank.score.choice import choose
from modelrank.score.contenders import compare
from modelrank.score.criterion import criterion_for
from modelrank.score.eligibility import meets
from modelrank.score.nested import nested_tests
from modelrank.score.output import before_the_choice, details, selection_table
from modelrank.score.ranking import rank_on
from modelrank.score.scores import score
from modelrank.selection import Selection
from modelrank.stats.families import read_family
from modelrank.stats.losses import Loss


@dataclass(frozen=True)
class Checked:
    """All that the rows had to say. A job that is overtaken chooses again from this, without reading them again."""

    summed: pl.DataFrame
    found: pl.DataFrame
    settings: Settings
    loss: Loss
    name_segments: Callable[[pl.DataFrame], pl.DataFrame]
    sources: Sequence[Source]
    started: float
    bins_of: Callable[[pl.DataFrame], Mapping[str, pl.DataFrame]] | None = None
    scanned: Callable[[Loss, pl.DataFrame], "Checked"] | None = None

    def selection(self, incumbents: Mapping[str, str], *, with_bins: bool = False) -> Selection:
        settings, found = self.settings, self.found
        candidates = admitted(self.summed, found, self.loss)
        if settings.on_violation == "exclude" and self.scanned and (other := self._other_loss(candidates)):
            return self.scanned(*other).selection(incumbents, with_bins=with_bins)
        scores = score(candidates, settings)
        if (criterion := criterion_for(scores, settings)) is None:
            raise refusal(Violations.of(pl.concat([found, without_a_criterion(scores)])), scores.height)
        if criterion.needs == "likelihood" and len(unlike := family_violations(scores)):
            return replace(self, found=pl.concat([found, unlike])).selection(incumbents, with_bins=with_bins)
        ranks, test = rank_on(scores, criterion), PairedTest(scores, candidates["blocks"])
        comparison = compare(scores, ranks, test)
        is_eligible = ~scores["excluded"]
        if settings.require:
            is_eligible &= meets(settings.require, self.name_segments(before_the_choice(scores, ranks, comparison)))
        choice = choose(scores, ranks, comparison, is_eligible, test, settings, incumbents)
        table = selection_table(scores, ranks, comparison, is_eligible, choice, nested_tests(scores, choice))
        pins = scores.select("segment", choice["pin"])
        violations = Violations.of(pl.concat([found, segment_violations(table, pins, settings.choose)]))
        if not table["selected"].any() or (settings.on_violation == "fail" and not violations.is_empty()):
            raise refusal(violations, table.height)
        return Selection(
            table=self.name_segments(table),
            violations=violation_table(violations),
            settings=settings,
            inputs=self.sources,
            gaps=table.join(scores.select(*CANDIDATE, comparison["gap"]), on=CANDIDATE, maintain_order="left")["gap"],
            details=partial(details, scores, comparison, choice, criterion.name, table),
            incumbents=incumbents if settings.needs_incumbents else None,
            response=", ".join(scores["response"].drop_nulls().unique().sort().head(5)) or None,
            bins=self.bins_of(table.filter("selected")) if with_bins and self.bins_of else {},
            seconds=time.perf_counter() - self.started,
        )

    def _other_loss(self, candidates: pl.DataFrame) -> tuple[Loss, pl.DataFrame] | None:
        """An excluded candidate must not decide the loss. Gives the right one, and the violations that stand."""
        # Whether y has to vary depends on the loss, so that is judged again for those who share the new one.
        is_lasting, family = pl.col("rule") != "constant_response", pl.col("family").fill_null("gaussian")
        for offences in (self.found, self.found.filter(is_lasting)):
            if len(families := candidates.filter(~is_among(offences))["family"]):
                break
        if families.is_empty() or (loss := self.settings.loss_for(families)) == self.loss:
            return None
        alike = [name for name in candidates.select(family.unique()).to_series() if read_family(name).loss == loss]
        return loss, self.found.filter(is_lasting | ~is_among(candidates.filter(family.is_in(alike))))


def check_residuals(
    residuals: object, models: object, settings: Settings, workers: Workers, with_fingerprints: bool
) -> Checked:
    started = time.perf_counter()
    inputs = [] if models is None else [Input("models table", models, workers.tuning)]
    inputs.insert(0, Input("residual table", residuals, workers.tuning, apart_from=inputs[0].files if inputs else ()))
    with _unchanged(inputs):
        listed = None if models is None else read_models(inputs[1], settings)
        read = read_residuals(inputs[0], settings, () if listed is None else listed.columns)
        census = take_census(read, listed, settings, workers)
        segments = census.groups.select("segment", *segment_fields(settings.by)).unique("segment")
        stated, unnamed = census.declared, None
        if listed is not None:
            listed = in_segments(with_spellings(listed, census.spellings), segments, settings.by)
            segments = pl.concat([segments, listed.select(segments.columns)]).unique("segment")
            stated, unnamed = pl.concat([stated, listed], how="diagonal"), listed.filter(pl.col("model_id").is_null())
        declared, misdeclared = settle_facts(stated, settings.family)
        found = pl.concat([label_violations(census.groups, unnamed, settings.out_of_sample), misdeclared])
        if census.groups.drop_nulls().is_empty():
            raise refusal(Violations.of(found), declared.height)
        sources = [source for each in inputs for source in each.sources(workers.map, with_fingerprints)]
        name_segments = partial(with_segment_columns, segments=segments, by=settings.by, types=read.segment_types)

        def scanned(loss: Loss, earlier: pl.DataFrame) -> Checked:
            as_read, tallied = tally_groups(with_families(census, declared, loss), workers)
            tallies = Tallies.of(tallied)
            found = pl.concat(
                [earlier, row_violations(tallied, settings.test_rows_must_vary(loss), settings.in_sample)]
            )
            summed = with_sums(declared, tallies)
            found = pl.concat([found, candidate_violations(summed, census.groups, listed, found, settings.in_sample)])
            sound = suspects(declared, tallies, found, settings.in_sample)
            if (evidence := second_look(as_read, sound, workers)) is not None:
                found = pl.concat([found, fit_violations(sound, evidence)])

            @_unchanged(inputs)
            def bins_of(winners: pl.DataFrame) -> Mapping[str, pl.DataFrame]:
                groups = tallies.filter(is_among(winners), split="train" if settings.in_sample else "test")
                return winners_bins(as_read, groups, workers)

            found, again = found.unique(maintain_order=True), _unchanged(inputs)(scanned)
            return Checked(summed, found, settings, loss, name_segments, sources, started, bins_of, again)

        return scanned(settings.loss_for(declared.filter(~is_among(found), is_among(census.groups))["family"]), found)


def check_summaries(summaries: object, settings: Settings) -> Checked:
    started, source = time.perf_counter(), Input("summary table", summaries, Tuning())
    with source.unchanged():
        rows, segment_types = read_summaries(source, settings)
        sources = source.sources(Workers().map, with_fingerprints=True)
    summed, found = checked_summaries(rows, settings)
    if summed.is_empty():
        raise refusal(Violations.of(found), 0)
    name_segments = partial(with_segment_columns, segments=rows.unique("segment"), by=settings.by, types=segment_types)
    return Checked(summed, found, settings, settings.loss_for(summed["family"]), name_segments, sources, started)


@contextmanager
def _unchanged(inputs: Sequence[Input]) -> Iterator[None]:
    with ExitStack() as stack:
        for each in inputs:
            stack.enter_context(each.unchanged())
        yield
