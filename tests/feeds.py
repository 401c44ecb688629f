"""HL7 messages for tests."""


def segment(name, **fields):
    numbered = {int(key[1:]): value for key, value in fields.items()}
    return "|".join([name, *(str(numbered.get(number, "")) for number in range(1, max(numbered) + 1))])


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
    kind = {"A": "ADT", "T": "MDM", "R": "ORU"}[event[0]]
    lines = [
        f"MSH|^~\\&|EHR|HOSPITAL|SMARTAI|HOSPITAL|{time}||{kind}^{event}|{event}-{encounter}-{note}-{time}|P|2.5.1",
        segment(
            "PID", f1=1, f3=f"{patient}^^^HOSPITAL^MR", f7="19800302", f8="F", f10="2054-5^Black or African American"
        ),
        segment("PV1", f1=1, f19=f"{encounter}^^^HOSPITAL", f44=admitted),
    ]
    lines += [segment("TXA", f1=1, f2="HP", f12=note, f13=parent)] if kind == "MDM" else []
    lines += [] if text is None else [segment("OBX", f1=1, f2="ED" if "^Base64^" in text else "FT", f5=text, f11="F")]
    return "\r".join([*lines, *extra]) + "\r"
