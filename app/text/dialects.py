"""How each family of models marks its reasoning and its tool calls."""

from dataclasses import dataclass

from app.text.tool_calls import CLOSER, OPENER

THINK, END_THINK = "<think>", "</think>"
NAME, ARGUMENTS = "NAME", "ARGUMENTS"  # Their places in a call.


@dataclass(frozen=True)
class Dialect:
    sign: str = ""  # By which its chat template is known.
    think: str = THINK
    end_think: str = END_THINK
    call: str = ""  # How a call is forced. Empty: as a bare JSON object, one to a turn.


TAGGED_CALL = f'{OPENER}\n{{"name": "{NAME}", "arguments": {ARGUMENTS}}}\n{CLOSER}'
DIALECTS = (Dialect(OPENER, call=TAGGED_CALL), Dialect())


def dialect_of(template: str) -> Dialect:
    return next(dialect for dialect in DIALECTS if dialect.sign in template)
