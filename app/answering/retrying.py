"""Asks for a withheld reply again, and tells a new reply from a copy of what it was shown."""

from app.answering.composing import Reply
from app.answering.policy import Policy
from app.scoring.repetition import Wording
from app.scoring.verdict import Claim
from app.text.sources import Message

MOST_CLAIMS = 8  # That one retry names, the least likely first.
LONGEST_QUOTE = 500  # Characters.

_FOUND = "found problems in your reply"
_AGAIN = "Write your reply to my earlier message again. Do not mention this check."
_ON_SOURCES = "State only what the sources or I have said. If they do not answer, say so."
_ON_KNOWLEDGE = "State only what you are sure of. If you do not know, say so."
_OF_CALLS = "If a tool needs a value that nobody has given, ask me for it."


def feedback_on(reply: Reply, policy: Policy) -> list[Message]:
    """Return the turns that follow the conversation in a retry. Empty: no retry could help."""
    if not (reply.withheld and reply.verdict.claims):
        return []
    threshold = _threshold(policy)
    ranked = sorted(reply.verdict.claims, key=lambda claim: claim.probability)
    # Where each claim passes and their sum of doubt does not, the least likely stands for them.
    doubtful = [claim for claim in ranked if claim.probability < threshold] or ranked[:1]
    lines = [_doubt(claim, reply) for claim in doubtful[:MOST_CLAIMS]]
    advice = [_AGAIN, _ON_SOURCES if reply.verdict.basis == "sources" else _ON_KNOWLEDGE]
    advice += [_OF_CALLS] if reply.turn.calls else []
    # As text, since a call in a conversation must be followed by its result.
    calls = [f"(I call {call.name} with {call.arguments})" for call in reply.turn.calls]
    asked = [f"A check {_FOUND}:", "\n".join(lines), " ".join(advice)]
    return [
        {"role": "assistant", "content": "\n".join(filter(None, [reply.turn.content, *calls]))},
        {"role": "user", "content": "\n\n".join(asked)},
    ]


def is_copy(retry: Reply, withheld: Reply, policy: Policy) -> bool:
    """Whether a retry would deliver what it was shown of the withheld reply.

    A small model can recite the feedback, with the claims that it quotes. And a model copies with
    confidence, so a probe scores a doubtful claim far higher the second time. The verifier is not
    shown the first try, and so can be left to judge a plain repeat.
    """
    if retry.withheld:
        return False
    text, threshold = retry.shown.content or retry.shown.refusal, _threshold(policy)
    doubtful = [each for each in withheld.verdict.claims or () if each.probability < threshold]
    if _FOUND in text or any(_quoted(each) in text for each in doubtful if not each.path):
        return True
    if withheld.verdict.verified:
        return False
    words, parts = Wording.of(text).spaced, [claim.text for claim in doubtful]
    parts += [d.text for claim in doubtful for d in claim.details if d.probability < threshold]
    return any(Wording.of(part).spaced in words for part in parts)


def _quoted(claim: Claim) -> str:
    return f'"{claim.text[:LONGEST_QUOTE]}"'


def _threshold(policy: Policy) -> float:
    return max(policy.min_probability or 0, policy.min_claim_probability or 0)


def _doubt(claim: Claim, reply: Reply) -> str:
    said = _quoted(claim)
    if claim.path:
        tool = "" if claim.call is None else f" in the call of {reply.turn.calls[claim.call].name}"
        said = f"The value {said} for {claim.path.removeprefix('/')}{tool}"
    if claim.basis != "sources":
        return f"- {said} may be wrong."
    if not claim.evidence:
        return f"- {said} is not supported by the sources."
    evidence = claim.evidence.text[:LONGEST_QUOTE]
    if claim.evidence.stance == "contradicts":
        return f'- {said} is contradicted by the sources, which say: "{evidence}"'
    return f'- {said} is not clearly supported by the sources. The closest is: "{evidence}"'
