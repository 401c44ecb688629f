"""HL7 messages for tests."""

_KINDS = {"A": "ADT", "T": "MDM", "R": "ORU"}


def segment(name, **fields):
    """Fields are given by number: `segment("PID", f1=1, f3="P1")` is `PID|1||P1`."""
    by_number = {int(key.removeprefix("f")): str(value) for key, value in fields.items()}
    values = [by_number.get(number, "") for number in range(1, max(by_number) + 1)]
    return "|".join([name, *values])


def message(
    event,
    encounter="V1",
    time="202403011200",
    text=None,
    note="N1",
    parent="",
    admitted="202403011000",
    patient="P1",
    extra=(),
):
    """A message for an event such as `A01` or `T02`. `extra` segments go at its end."""
    kind = _KINDS[event[0]]
    lines = [
        f"MSH|^~\\&|EHR|HOSPITAL|SMARTAI|HOSPITAL|{time}||{kind}^{event}|{event}-{encounter}-{note}-{time}|P|2.5.1",
        segment(
            "PID", f1=1, f3=f"{patient}^^^HOSPITAL^MR", f7="19800302", f8="F", f10="2054-5^Black or African American"
        ),
        segment("PV1", f1=1, f19=f"{encounter}^^^HOSPITAL", f44=admitted),
    ]
    if kind == "MDM":
        lines.append(segment("TXA", f1=1, f2="HP", f12=note, f13=parent))
    if text is not None:
        value_type = "ED" if "^Base64^" in text else "FT"
        lines.append(segment("OBX", f1=1, f2=value_type, f5=text, f11="F"))
    return "\r".join([*lines, *extra]) + "\r"
