"""Trains the claim heads: collect and mark the examples, fit, and keep what measures up."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import get_args

from app.scoring.detector import Detector
from app.scoring.lookup import describe
from probes.card import CLAIMS, Basis, Conditions, DataCard
from probes.claims import BasisHeads, ClaimHeads
from probes.probe import Probe, Skill
from training import splits
from training.claim_data.closed_book import closed_book
from training.claim_data.example import ORIGIN
from training.claim_data.open_book import open_book
from training.claim_data.subjects import bundled_examples
from training.collecting.annotating import Posed, mark, pose_examples
from training.collecting.collector import Collector
from training.examples import Example, Scored, score
from training.fitting.answer_tagger import span_tap
from training.fitting.claims import (
    FittedBasis,
    fit_answer_type_classifier,
    fit_basis,
    fit_independence,
    fit_prompt_classifier,
    fit_sentence_classifier,
)
from training.fitting.detail_tagger import fit_detail_tagger
from training.fitting.layers import named_or_usual
from training.grading.judge.settings import JudgeSettings
from training.grading.tables import TABLES
from training.measuring.advice import WEAK_AUC, Advice, advise
from training.measuring.claims import ClaimSection
from training.pipeline import unsure
from training.pipeline.skill import Trained
from training.pipeline.tasks import TrainingPlan
from training.progress import say
from training.row import Mark, MarkVerdict
from training.settings import Fitting, PromptSettings

MOST_ANSWERS = 4000  # Of each skill, that join the claim examples.
MOST_WORKED = 200  # Of a skill that rests on working. They show only what it is asked and says.
USUAL_INDEPENDENCE = 0.7  # About what the bundled probes have. For too few replies to fit it.
UNMEASURED = (
    "No model's long reply was marked, so its heads give no probability. Run `misgiving "
    "recalibrate` on marked replies, or give `train` those or a judge."
)
JSON_ALONE = "It was measured on JSON alone, so it gives no probability for prose."


@dataclass(frozen=True)
class TrainedClaims:
    heads: ClaimHeads | None
    sections: list[ClaimSection] = field(default_factory=list)
    advice: Advice = field(default_factory=Advice)


@dataclass(frozen=True)
class ClaimTraining:
    collector: Collector
    training_plan: TrainingPlan
    share: float  # Of the bundled material.
    prompt_settings: PromptSettings
    fitting: Fitting
    judge: JudgeSettings
    base: Probe | None  # That is extended.

    @cached_property
    def claim_examples(self) -> list[Posed]:
        """The examples as prompts, with fewer articles unless passages are to be learnt."""
        bases = {example.prompt_class for example in self.training_plan.claim_examples} | {
            t.basis for t in self.training_plan.tasks
        }
        of_articles = self.share if "sources" in bases else self.share / 4
        claim_examples = [
            *closed_book(self.share),
            *open_book(of_articles),
            *self.training_plan.claim_examples,
        ]
        has_heads = self.base and "knowledge" in self.base.bases
        if not (has_heads or any(each.source in TABLES for each in claim_examples)):
            claim_examples += bundled_examples(self.share)
        only_bases_change = self.base and self.base.claims and not self.training_plan.tasks
        if self.base and only_bases_change:
            taught = {each.prompt_class for each in claim_examples if each.row.origin != ORIGIN}
            kept = set(self.base.bases) - taught
            claim_examples = [
                each
                for each in claim_examples
                if each.has_verdicts and each.prompt_class not in kept
            ]
        return pose_examples(self.collector, claim_examples, self.prompt_settings)

    @cached_property
    def taps(self) -> tuple[str, ...]:
        return named_or_usual(self.collector.model.layers(), self.fitting.layers)

    @property
    def tagger_tap(self) -> str:
        kept = self.base.claims if self.base else None
        return kept.detail_tagger.taps[0] if kept else span_tap(self.collector.model.layers())

    @cached_property
    def marked(self) -> list[Example]:
        taps = list(dict.fromkeys([*self.taps, self.tagger_tap]))
        first = mark(self.collector, self.claim_examples, taps, self.judge, "Examples for claims")
        sequels = [
            sequel
            for (example, _), each in zip(self.claim_examples, first, strict=True)
            if example.sequels
            for sequel in example.sequels(each.reply.content)
        ]
        posed = pose_examples(self.collector, sequels, self.prompt_settings)
        return first + mark(self.collector, posed, taps, self.judge, "The same in other words")

    @property
    def open_requests(self) -> list[Example]:
        """The examples that no skill for short answers should take."""
        own = {m.question.generation.prompt: m for m in self.marked if m.question.short is False}
        return list(own.values())

    def train(self, skills: Mapping[str, Trained], base: Probe | None) -> TrainedClaims:
        """Heads that `base` has are kept, unless new ones beat them on the new rows."""
        known = {each.question.generation for each in self.marked}
        answers = [
            m
            for each in skills.values()
            for m in self._answers(each)
            if m.question.generation not in known
        ]
        sure = unsure.sure_of(self.marked)
        if doubtful := len(self.marked) - len(sure):
            say(f"Claims: {unsure.left_out(doubtful, len(self.marked))}")
        marked = [*sure, *answers]
        say("Fitting the claim heads.")
        old = base.claims if base else None
        shared = old or ClaimHeads(
            fit_prompt_classifier(marked, self.taps),
            fit_answer_type_classifier(marked, self.taps),
            fit_sentence_classifier(marked, self.taps),
            fit_detail_tagger(marked, self.tagger_tap),
            {},
        )
        bases, sections, advice = dict(shared.bases), [], Advice()
        for basis in get_args(Basis):
            own = [each for each in marked if each.question.prompt_class == basis]
            heads, section, notes = self._basis(
                basis, own, shared, base, self._answer_head(basis, base, skills)
            )
            if heads:
                bases[basis] = heads
            sections += [section] if section else []
            advice += notes.about(f"{CLAIMS}/{basis}")
        return TrainedClaims(replace(shared, bases=bases) if bases else None, sections, advice)

    def _answer_head(
        self, basis: Basis, base: Probe | None, replaced: Container[str]
    ) -> Skill | None:
        """A kept skill's, since its rows are not at hand to learn from."""
        for name, skill in base.skills.items() if base else ():
            card = skill.card
            if name not in replaced and card.basis == basis and card.target == "correctness":
                return skill
        return None

    def _answers(self, trained: Trained) -> list[Example]:
        """A skill's answers are details too, and often the only ones that the model wrote."""
        basis, sample = trained.skill.card.basis, trained.fitted
        if trained.skill.card.target != "correctness":
            return []
        sample = sample.first(MOST_ANSWERS if basis else MOST_WORKED)
        self.collector.reread(sample.examples, self.taps, "Reading answers as claims")
        return [
            _as_marked(example, (span.start, span.end) if span else None, basis)
            for example, span in zip(sample.examples, sample.spans, strict=True)
        ]

    def _basis(
        self,
        basis: Basis,
        marked: Sequence[Example],
        shared: ClaimHeads,
        base: Probe | None,
        answer_head: Skill | None,
    ) -> tuple[BasisHeads | None, ClaimSection | None, Advice]:
        given = [each for each in marked if each.question.row.origin != ORIGIN]
        if base and basis in base.bases and not given:
            return None, None, Advice()
        if answer_head:
            generations = [each.question.generation for each in marked if each.marks]
            self.collector.collect(generations, answer_head.taps, "Reading for the answer head")
        fitted = fit_basis(basis, marked, shared.detail_tagger, self.taps, answer_head)
        if fitted is None:
            return (
                None,
                None,
                Advice(limits=["There were too few marks to learn from, so it is left out."]),
            )
        heads, real = self._cross_validated(basis, fitted, marked, shared)
        long = [
            each
            for each in real
            if not each.example.question.short and each.example.question.source != "invented"
        ]
        section = ClaimSection(basis, long or real, "by cross-validation")
        figures = section.figures
        if figures.get("detail_auc_low", 0) <= 0.5 or figures["detail_auc"] < min(
            WEAK_AUC, figures["detail_lowest_logprob_auc"]
        ):
            why = "Its heads do not tell right details from wrong ones, so they are left out."
            return None, section, Advice(limits=[why])
        notes = advise(figures)
        if figures["detail_auc_high"] < figures["detail_lowest_logprob_auc"]:
            notes += Advice(["The lowest log-probability ranks details clearly better."])
        if notes.faults:
            return None, section, Advice(limits=[" ".join(["It is left out.", *notes.faults])])
        conditions = Conditions(
            validated=bool(long),
            prose=any(not each.example.question.is_json for each in long),
            reread=False,
        )
        kept = base.bases.get(basis) if base else None
        if kept and _covers_more(kept.card.conditions, conditions):
            why = (
                "The earlier heads are kept, since new ones would be measured on no model's prose."
            )
            return None, section, Advice(limits=[why])
        if base and kept and kept.card.conditions.validated and self._loses(section, base, kept):
            return (
                None,
                section,
                Advice(limits=["The earlier heads do better on these rows, and are kept."]),
            )
        limits = list(notes.limits)
        if not conditions.prose:
            limits.append(JSON_ALONE if long else UNMEASURED)
        heads = heads.with_card(
            metrics=figures, data=self._data(marked), notes=notes.limits, conditions=conditions
        )
        return heads, section, Advice(limits=limits)

    def _cross_validated(
        self,
        basis: Basis,
        fitted: FittedBasis,
        marked: Sequence[Example],
        shared: ClaimHeads,
    ) -> tuple[BasisHeads, list[Scored]]:
        """Score each model's reply as serving does, with heads that never saw its question.

        Returns the heads with the independence that fits those claims, and the verdicts.
        """
        real = [each for each in marked if each.has_verdicts and not each.question.is_written]
        model = describe(self.collector.checkpoint)
        detectors = [
            Detector(Probe(model, {}, replace(shared, bases={basis: heads})))
            for heads in fitted.by_fold
        ]
        self.collector.collect(
            [e.question.generation for e in real], detectors[0].taps, "Measuring"
        )
        checked = []
        for each, fold in zip(real, splits.folds([e.question.group for e in real]), strict=True):
            checked += score(detectors[fold], [each], CLAIMS, basis=basis)
        known = [
            ([claim.probability for claim in each.claims], right)
            for each in checked
            if (right := each.right) is not None
        ]
        independence = fit_independence(known, USUAL_INDEPENDENCE)
        return fitted.served.with_card(independence=independence), [
            replace(each, verdict=replace(each.verdict, independence=independence))
            for each in checked
        ]

    def _loses(self, section: ClaimSection, base: Probe, kept: BasisHeads) -> bool:
        """Compare on the rows that are new to the kept heads, since their own flatter them."""
        new = [c for c in section.checked if c.example.question.digest not in (kept.seen or ())]
        if "auc" in (on_new := replace(section, checked=new)).figures:
            section = on_new
        detector, marked = Detector(base), [each.example for each in section.checked]
        self.collector.collect(
            [each.question.generation for each in marked], detector.taps, "Comparing"
        )
        theirs = ClaimSection("", score(detector, marked)).figures
        return theirs.get("auc", 0) > section.figures.get("auc", 0)

    def _data(self, marked: Sequence[Example]) -> tuple[DataCard, ...]:
        credits = dict(self.training_plan.credits)
        rows = Counter(each.question.source for each in marked if each.marks)
        return tuple(
            DataCard(name=name, rows=count, credit=credits.get(name))
            for name, count in rows.items()
        )


def _covers_more(old: Conditions, new: Conditions) -> bool:
    return (old.validated, old.validated and old.prose) > (new.validated, new.prose)


def _as_marked(example: Example, place: tuple[int, int] | None, basis: Basis | None) -> Example:
    verdict: MarkVerdict = "right" if example.correct else "wrong"
    place = example.shown_span or place
    marks = example.question.row.marks or ((Mark(*place, verdict),) if place else ())
    question = replace(example.question, prompt_class=basis or "reasoning")
    return replace(example, question=question, marks=marks)
