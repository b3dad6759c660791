"""Trains one skill: collect, grade, find spans, choose layers, fit, calibrate, test."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.errors import UserError
from app.scoring.detector import Detector
from app.scoring.lookup import describe
from app.scoring.passages import holds_passages
from probes.card import Conditions, DataCard, RouterCard
from probes.probe import Probe, Skill
from training import splits
from training.claim_data.example import ORIGIN
from training.collecting.collector import Collector
from training.collecting.contrast import other_prompts, own_prompts
from training.collecting.gathering import gather, looks_foreign, resample
from training.collecting.questions import Partition, partition, vary
from training.data import adequacy
from training.examples import Example, Question, Resampled, Sample, Scored, score
from training.fitting.answer_tagger import FEWEST_SPANS, AnswerTaggers, fit_answer_taggers, span_tap
from training.fitting.layers import SWEEP_ROWS, best_layers, layers_of, named_layers, sweep
from training.fitting.router import fit_router
from training.fitting.samples import ScoredSamples, by_agreement, scored
from training.fitting.skill import SAMPLES_FITTED, answering, fit_skill, folds_of
from training.grading.judge.settings import JudgeSettings
from training.measuring.evaluation import census, summarise
from training.pipeline import unsure
from training.pipeline.span_source import borrow_answer_tagger
from training.pipeline.tasks import Task
from training.progress import say, warn
from training.settings import Fitting, PromptSettings

WEAKEST_ROUTER = 0.5  # The share of other prompts that a router must turn away to be kept.
FEWEST_PASSAGES = 50  # Rows with passages, for a skill from memory to count as measured on them.


@dataclass(frozen=True)
class Trained:
    skill: Skill
    fitted: Sample  # In a shuffled order.
    tested: list[Scored]
    layers: dict[int, str]  # The taps that the correctness head reads, by their layer's number.
    tried: list[ScoredSamples]  # Test questions that were resampled.
    reserved: list[Example]  # For certificates, which depend on the probe's other skills.
    probabilities: np.ndarray  # Of fitted rows like those, by cross-validation.


class SkillTraining:
    def __init__(
        self,
        collector: Collector,
        task: Task,
        prompt_settings: PromptSettings,
        fitting: Fitting,
        judge: JudgeSettings,
    ) -> None:
        self._collector, self._task, self._judge = collector, task, judge
        self._asking, self._fitting = prompt_settings, fitting
        self._notes: list[str] = []
        self._span_tap = span_tap(collector.model.layers())  # The router reads it too.
        self._layers = layers_of(collector.model, fitting.tap)
        self._named = named_layers(self._layers, fitting.layers) if fitting.layers else ()

    @cached_property
    def questions(self) -> Partition:
        collector, task, prompt_settings = self._collector, self._task, self._asking
        reserve = 0 if task.label_free else self._fitting.certify
        parts = partition(collector, task.sources, task.test_sources, prompt_settings, reserve)
        return replace(
            parts,
            fitted=vary(collector, parts.fitted, task.basis, self._fitting.vary, prompt_settings),
        )

    def train(self, open_requests: Sequence[Example] = (), also: Sequence[str] = ()) -> Trained:
        """The router learns to turn away `open_requests` too.

        The taps `also` are kept of the fitted replies, which spares their user a second reading.
        """
        collector, task, fitting = self._collector, self._task, self._fitting
        if fitting.error_types and task.label_free:
            warn("--error-types is left aside, since grading a sample takes a gold answer.")
        parts = self.questions
        questions = parts.fitted
        taps = self.taps
        collected = self._gather(questions, [*taps, *also], "Collecting")
        examples = unsure.sure_of(collected)
        if doubtful := len(collected) - len(examples):
            self._note(f"{unsure.left_out(doubtful, len(collected))} --judge-url would grade them.")
        adequacy.check_verdicts([example.correct for example in examples], len(examples))
        if caution := adequacy.caution([example.correct for example in examples]):
            self._note(caution)
        resampled = self._resample(examples, fitting.resampled, taps)

        say("Fitting.")
        model = describe(collector.checkpoint)
        samples = [sample for each in resampled for sample in each.samples[:SAMPLES_FITTED]]
        rows = [*examples, *unsure.sure_of(samples)]
        heads = self._answer_taggers(rows)
        if heads and heads.borrowed_from:  # It may read a layer that the samples lack.
            resampled = self._resample(examples, fitting.resampled, heads.served.taps)
        fitted = fit_skill(
            answering(rows, heads), heads, taps, resampled, model, task.basis, self._note
        )
        skill = (
            self._with_router(fitted.skill, examples, open_requests)
            if fitting.router
            else fitted.skill
        )

        detector = Detector(Probe(model, {task.skill: skill}))
        tests = self._gather(parts.tested, skill.taps, "Testing")
        tested = score(detector, tests)
        tried = scored(detector, self._resample(tests, fitting.resampled // 3, skill.taps))
        of_types = census(tried).auc if tried else {}
        with_passages = sum(
            holds_passages(example.question.generation.prompt) for example in examples
        )
        passages = task.basis != "knowledge" or with_passages >= min(
            FEWEST_PASSAGES, len(examples) / 2
        )
        skill = skill.with_card(
            conditions=Conditions(passages=passages, reread=False),
            target="consistency" if task.label_free else "correctness",
            data=self._data(collected),
            system_prompt=self._asking.system_prompt,
            max_tokens=max(question.generation.max_tokens for question in questions),
            metrics=summarise(tested) | {f"{name}_auc": area for name, area in of_types.items()},
            notes=tuple(self._notes),
        )
        skill = replace(skill, seen=frozenset(question.digest for question in questions))
        layers = {self._layers.index(tap): tap for tap in taps}
        reserved = self._gather(parts.reserved, skill.taps, "Rows for certificates")
        return Trained(skill, fitted.sample, tested, layers, tried, reserved, fitted.probabilities)

    @property
    def pilot(self) -> list[Question]:
        return self.questions.fitted[: adequacy.PILOT_ROWS]

    @property
    def pilot_taps(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*(self._named or self._layers), self._span_tap]))

    @cached_property
    def taps(self) -> tuple[str, ...]:
        """Stops at the first few rows if those show that no probe can come of the rest."""
        questions = self.questions.fitted
        pilot = self._gather(self.pilot, self.pilot_taps, "First replies")
        cut_off = [e.question.generation.max_tokens for e in pilot if e.reply.cut_off]
        correct = [example.correct for example in pilot]
        adequacy.check_pilot(correct, len(cut_off), max(cut_off, default=0), len(questions))
        logged = [
            e.reply
            for e in pilot
            if e.question.row.response is not None and e.question.row.origin != ORIGIN
        ]
        if looks_foreign([reply.trace() for reply in logged]):
            self._note(
                "The logged replies look unlike what this model writes. A probe for its "
                "own answers should learn from those: check the model and the system prompt."
            )
        if self._named:
            return self._named
        examples = self._gather(questions[:SWEEP_ROWS], self._layers, "Collecting at every layer")
        examples = unsure.sure_of(examples)
        sample = answering(examples, self._answer_taggers(examples))
        return best_layers(sweep(sample, self._layers))

    def _gather(
        self, questions: Sequence[Question], taps: Sequence[str], label: str
    ) -> list[Example]:
        every = list(dict.fromkeys([*taps, self._span_tap]))
        if not self._task.label_free:
            return gather(self._collector, questions, every, self._judge, label)
        if (heads := self._borrowed_taggers) is None:
            raise UserError(
                "Comparing samples takes an answer tagger. Name a probe for this model, or some "
                "questions with short answers, with --span-from."
            )
        head = heads.served
        resampled = resample(
            gather(self._collector, questions, [*every, *head.taps], self._judge, label),
            self._fitting.resamples,
            lambda asked: gather(self._collector, asked, head.taps, self._judge, "Resampling"),
        )
        return by_agreement(resampled, head)

    def _resample(
        self, examples: Sequence[Example], count: int, taps: Sequence[str]
    ) -> list[Resampled]:
        """Return samples for error types and candidates, of questions that have gold answers."""
        if not self._fitting.error_types or self._task.label_free:
            return []
        plain = [
            e
            for e in examples
            if e.question.row.answers and not e.question.varied and e.question.row.origin != ORIGIN
        ]
        return resample(
            plain[:count],
            self._fitting.resamples,
            lambda asked: self._gather(asked, taps, "Resampling"),
        )

    def _borrows(self, examples: Sequence[Example]) -> bool:
        """An answer tagger is its own where right replies show enough gold answers."""
        shown = sum(example.gold_span is not None for example in examples)
        return self._fitting.span_from is not None or shown < FEWEST_SPANS

    def _answer_taggers(self, examples: Sequence[Example]) -> AnswerTaggers | None:
        if not self._borrows(examples):
            return fit_answer_taggers(examples, folds_of(examples), (self._span_tap,))
        if heads := self._borrowed_taggers:
            self._collector.reread(examples, heads.served.taps, "Collecting")
        return heads

    @cached_property
    def _borrowed_taggers(self) -> AnswerTaggers | None:
        source = self._fitting.span_from
        found = borrow_answer_tagger(self._collector, self._task.skill, source, self._asking)
        return AnswerTaggers([found[0]] * splits.FOLDS, found[1]) if found else None

    def _with_router(
        self, skill: Skill, examples: Sequence[Example], open_requests: Sequence[Example]
    ) -> Skill:
        tap = self._span_tap
        others = other_prompts(self._collector, examples, tap, self._asking)
        others["open"] = [(each.question.group, each.reply) for each in open_requests]
        own = own_prompts(self._collector, examples, tap, self._asking)
        router, turned_away = fit_router(own, others, tap)
        if turned_away < WEAKEST_ROUTER:
            self._note("It has no router, and scores any prompt: its own could not be told apart.")
            return skill
        self._note(
            f"Its router turns away {turned_away:.0%} of model-written prompts of other kinds."
        )
        card = RouterCard(tap=router.tap, prompt_tokens=router.prompt_tokens)
        return replace(skill.with_card(router=card), router=router)

    def _data(self, examples: Sequence[Example]) -> tuple[DataCard, ...]:
        rows = Counter(example.question.source for example in examples)
        return tuple(
            DataCard(name=s.name, rows=rows[s.name], credit=s.credit) for s in self._task.sources
        )

    def _note(self, note: str) -> None:
        say(note)
        self._notes.append(note)
