"""Do the token counts add up? A budget of tokens or cost can be kept only if they do."""

from evalpact.preflight import reply_faults
from evalpact.preflight.prober import Findings, Prober, probe, supported, unsupported


@probe("usage", fix="use a route that reports its usage in full, or set no token or cost limit")
async def usage(route: Prober) -> Findings:
    replies, metered = route.sender.replies, route.needs.metered
    counts = [reply.usage for reply in replies]
    if all(each.input_tokens is None or each.output_tokens is None for each in counts):
        if metered or route.needs.survey:
            yield unsupported("replies have no token counts, so no limit or cost can be worked out")
    elif defects := [
        defect for reply in replies for defect in reply_faults.defects(reply, "usage")
    ]:
        yield unsupported(defects[0], required=False, fix="check reported costs against your bill")
    elif any((each.reasoning_tokens or 0) > (each.output_tokens or 0) for each in counts):
        yield unsupported("the output count leaves reasoning out", required=metered)
    elif metered or route.needs.survey:
        yield supported("replies report their input and output tokens")
