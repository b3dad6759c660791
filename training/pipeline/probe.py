"""One run of training, from a training plan to a probe and the advice on serving it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from app.engine.interface import Checkpoint
from app.errors import UserError
from app.scoring.detector import Detector
from app.scoring.lookup import bundled_probe, describe, find_probe, unmeasured
from app.text.output_formats import SWITCH
from app.text.prompt import PromptBuilder
from probes.errors import ProbeError
from probes.folder import load
from probes.probe import Probe, Skill
from probes.validation import faults
from training import metrics
from training.claim_data.synthetic import some
from training.collecting.annotating import mark, pose_examples
from training.collecting.collector import Collector
from training.data.adequacy import FEWEST_ROWS
from training.data.rows.display import as_understood
from training.data.sources import Source
from training.examples import GenerationRequest, outcomes, score
from training.fitting.certificates import certified, lapsed, under_usual_prompts
from training.grading.judge.settings import JudgeSettings
from training.measuring.advice import FEWEST_SHARED, Advice, advise
from training.measuring.claims import ClaimSection, claims_by_source
from training.pipeline import budget
from training.pipeline.claims import ClaimTraining, TrainedClaims
from training.pipeline.skill import SkillTraining, Trained
from training.pipeline.tasks import Task, TrainingPlan
from training.progress import say
from training.settings import Fitting, PromptSettings, Selection

LEAST_SHARE = 0.1  # Of a training plan, however small the budget.
READ_AS_CLAIMS = 0.85  # The share of a skill's answers that claim heads must take for claims.


@dataclass(frozen=True)
class TrainingResult:
    probe: Probe
    skills: dict[str, Trained]
    claims: list[ClaimSection]
    advice: Advice


@dataclass(frozen=True)
class Training:
    collector: Collector
    selection: Selection
    prompt_settings: PromptSettings
    fitting: Fitting
    judge: JudgeSettings
    base: Probe | None  # That is extended.

    def run(self, training_plan: TrainingPlan) -> TrainingResult:
        for task in training_plan.tasks:
            for row in task.sources[0].rows[:1]:
                say(
                    f"The first row of {task.sources[0].name}, as understood:\n{as_understood(row)}"
                )
        training_plan, share = self._within_budget(training_plan)
        of_claims = self._claims(training_plan, share)
        trainings = {task.skill: self._skill(task) for task in training_plan.tasks}
        # Whatever stops a run shows here, so this is first.
        for name, training in trainings.items():
            say(f"The skill {name} reads {', '.join(training.taps)}.")
        others = of_claims.open_requests if of_claims and self.fitting.router else []
        also = of_claims.taps if of_claims else ()
        skills = {name: _validated(own.train(others, also)) for name, own in trainings.items()}
        base = self.base
        claims = (
            of_claims.train(skills, base)
            if of_claims
            else TrainedClaims(base.claims if base else None)
        )
        probe = self._assembled(base.skills if base else {}, skills, claims)

        advice = claims.advice
        for name, trained in skills.items():
            advice += advise(trained.skill.card.metrics, self._against_bundled(trained)).about(name)
        if not (probe.skills or probe.claims):
            advice += Advice(
                ["Nothing that it learnt measures up. Add marked rows, or questions with answers."]
            )
        return TrainingResult(
            probe, skills, [*claims.sections, *self._tested(probe, training_plan)], advice
        )

    def _skill(self, task: Task) -> SkillTraining:
        return SkillTraining(self.collector, task, self.prompt_settings, self.fitting, self.judge)

    def _claims(self, training_plan: TrainingPlan, share: float) -> ClaimTraining | None:
        """The base's claim heads are kept as they are, unless there is more to teach them."""
        wanted = self.selection.claims
        if wanted is None:
            has_them = self.base and self.base.claims
            wanted = bool(training_plan.claim_examples) or (self.fitting.router and not has_them)
        share *= self.selection.material
        if not wanted:
            return None
        return ClaimTraining(
            self.collector,
            training_plan,
            share,
            self.prompt_settings,
            self.fitting,
            self.judge,
            self.base,
        )

    def _within_budget(self, training_plan: TrainingPlan) -> tuple[TrainingPlan, float]:
        """Says how long it will take. With --hours, also returns the share that fits in those."""
        generations = self._generations(training_plan, 1)
        if not (pending := self.collector.pending(generations)):
            return training_plan, 1
        pace, share = budget.seconds_a_token(self.collector, pending), 1.0
        short = budget.short_reply_share(
            self.collector, list(map(self._skill, training_plan.tasks))
        )
        if hours := self.selection.hours:
            # Of the whole, so that a resumed run takes about as much.
            seconds = budget.collecting_seconds(generations, pace, short)
            fits = 3600 * hours / (seconds + budget.fitting_seconds(self.collector, generations))
            share = min(max(round(fits * 20) / 20, LEAST_SHARE), 1)
        if share < 1:
            say(f"To fit in --hours {hours:g}, it takes {share:.0%} of the rows.")
            training_plan = _part_of(training_plan, share)
            generations = self._generations(training_plan, share)
            pending = self.collector.pending(generations)
        seconds = budget.collecting_seconds(pending, pace, short)
        minutes = math.ceil((seconds + budget.fitting_seconds(self.collector, generations)) / 60)
        say(f"The probe will take about {minutes // 60} h {minutes % 60} min.")
        return training_plan, share

    def _generations(self, training_plan: TrainingPlan, share: float) -> list[GenerationRequest]:
        parts = [self._skill(task).questions for task in training_plan.tasks]
        questions = [q for each in parts for q in (*each.fitted, *each.reserved, *each.tested)]
        of_claims = self._claims(training_plan, share)
        questions += [question for _, question in of_claims.claim_examples] if of_claims else []
        return list(dict.fromkeys(question.generation for question in questions))

    def _assembled(
        self, kept: Mapping[str, Skill], skills: dict[str, Trained], claims: TrainedClaims
    ) -> Probe:
        """Skills and bases draw traffic from each other, so where there is a new one, old
        certificates lapse and new ones come last.
        """
        model = describe(self.collector.checkpoint)
        model = model.model_copy(update={"template_options": self.prompt_settings.template_options})
        probe = Probe(model, kept, claims.heads)
        if not skills and self.base and set(self.base.bases) == set(probe.bases):
            return probe
        probe = probe.with_cards(
            {n: {"decodings": lapsed(card)} for n, card in probe.measured.items()}
        )
        probe = probe.with_skills({name: each.skill for name, each in skills.items()})
        probe = probe.with_skills(
            {name: self._as_read(probe, name, each) for name, each in skills.items()}
        )
        detector, changes = Detector(probe), {}
        for name, each in skills.items():
            if each.reserved:
                self.collector.reread(each.reserved, detector.taps, "Certifying")
                own = under_usual_prompts(outcomes(probe, score(detector, each.reserved))[name])
                if own:
                    fits = certified(each.skill.card, own, each.probabilities, model.precision)
                    changes[name] = {"decodings": fits}
        return probe.with_cards(changes)

    def _as_read(self, probe: Probe, name: str, trained: Trained) -> Skill:
        """A skill stands alone where the claim heads would keep it from scoring its own answers."""
        skill, examples = trained.skill, trained.fitted.first(200).examples
        if not (probe.claims and skill.card.basis):
            return skill
        self.collector.reread(examples, probe.taps, "Reading answers as claims")
        both = (Probe(probe.model, {name: skill}, claims) for claims in (probe.claims, None))
        beside, alone = (len(outcomes(own, score(Detector(own), examples))[name]) for own in both)
        if beside >= READ_AS_CLAIMS * alone:
            return skill
        note = (
            "The claim heads do not know replies like its own, so their one claim is their answer."
        )
        say(f"{name}: {note}")
        return skill.with_card(basis=None, notes=(*skill.card.notes, note))

    def _against_bundled(self, trained: Trained) -> tuple[float, float] | None:
        """The AUCs of both, on the test rows that both score and the bundled one never saw."""
        if (
            bundled := bundled_probe(self.collector.checkpoint)
        ) is None or trained.skill.card.target != "correctness":
            return None
        seen = frozenset().union(*(own or () for own in bundled.seen.values()))
        own = [
            r
            for r in trained.tested
            if r.verdict.probability is not None and r.example.question.digest not in seen
        ]
        examples = [result.example for result in own]
        self.collector.reread(examples, bundled.taps, "Comparing with the bundled probe")
        pairs = zip(own, score(Detector(bundled), examples), strict=True)
        shared = [
            (a.verdict.probability, b.verdict.probability, a.example.correct)
            for a, b in pairs
            if b.verdict.probability is not None
        ]
        if len(shared) < max(FEWEST_SHARED, len(own) / 2):
            return None
        ours, theirs, correct = zip(*shared, strict=True)
        return metrics.auc(ours, correct) or 0.5, metrics.auc(theirs, correct) or 0.5

    def _tested(self, probe: Probe, training_plan: TrainingPlan) -> list[ClaimSection]:
        if not (probe.claims and training_plan.test_claim_examples):
            return []
        claim_examples = pose_examples(
            self.collector, training_plan.test_claim_examples, self.prompt_settings
        )
        checked = score(
            Detector(probe),
            mark(self.collector, claim_examples, probe.taps, self.judge, "Testing claims"),
        )
        return claims_by_source(checked)


def _validated(trained: Trained) -> Trained:
    """A skill whose own figures have a fault gives no probability, wherever it is saved."""
    card = trained.skill.card
    conditions = dict(card.conditions) | {"validated": not faults(card.metrics)}
    return replace(trained, skill=trained.skill.with_card(conditions=conditions))


def _part_of(training_plan: TrainingPlan, share: float) -> TrainingPlan:
    def cut(source: Source) -> Source:
        return replace(
            source, rows=source.rows[: max(round(share * len(source.rows)), 2 * FEWEST_ROWS)]
        )

    tasks = [replace(task, sources=list(map(cut, task.sources))) for task in training_plan.tasks]
    return replace(
        training_plan, tasks=tasks, claim_examples=some(training_plan.claim_examples, share)
    )


def prompt_settings_for(
    checkpoint: Checkpoint, prompt_settings: PromptSettings, base: Probe | None
) -> PromptSettings:
    """Return the settings in the thinking mode of the probe that is extended.

    A new probe has thinking off, where it can be.
    """
    template = PromptBuilder(checkpoint.tokenizer).template
    usual = {SWITCH: False} if SWITCH in template else {}
    prompt_settings = prompt_settings.in_mode(
        base.model.template_options if base else usual, template
    )
    if base and (why := otherwise_than_trained(base, checkpoint, prompt_settings)):
        raise UserError(f"The probe cannot be extended. {why}")
    return prompt_settings


def otherwise_than_trained(
    probe: Probe, checkpoint: Checkpoint, prompt_settings: PromptSettings
) -> str | None:
    """Return why the probe does not hold for the model as it is loaded and asked, or None."""
    trained_in = probe.model.template_options
    if {**trained_in, **prompt_settings.template_options} != trained_in:
        return (
            "The probe was trained with other --chat-template-kwargs. Leave them out, or make a "
            "new probe with `misgiving train`."
        )
    return unmeasured(probe, checkpoint)


def displaced(checkpoint: Checkpoint, out: Path | None, training_plan: TrainingPlan) -> list[str]:
    """What the probe that this run replaces can score, and the new one will not."""
    folder = out or find_probe(checkpoint)
    try:
        old = load(folder) if folder else None
    except ProbeError:
        return []
    lost = [
        name
        for name in (old.skills if old else ())
        if name not in {t.skill for t in training_plan.tasks}
    ]
    if old is None or not (lost or old.claims):
        return []
    what = [f"prompts for {', '.join(lost)} will no longer be scored by those skills"] * bool(lost)
    what += ["its claim heads will not be kept"] * bool(old.claims)
    return [
        f"This takes the place of the probe in use: {', and '.join(what)}. --extend keeps them."
    ]
