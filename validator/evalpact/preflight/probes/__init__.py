"""Every probe, in running order. Large requests go late, as they may stall a route."""

from evalpact.preflight.probes.answer_text import answer_text
from evalpact.preflight.probes.answers import answers
from evalpact.preflight.probes.cache import cache
from evalpact.preflight.probes.chat_template import chat_template
from evalpact.preflight.probes.context import context
from evalpact.preflight.probes.earlier_calls import earlier_calls
from evalpact.preflight.probes.history import history
from evalpact.preflight.probes.history_counts import history_counts, tools_after_results
from evalpact.preflight.probes.identity import identity
from evalpact.preflight.probes.images import images, tool_result_images
from evalpact.preflight.probes.long_tool_results import long_tool_results
from evalpact.preflight.probes.nested_arguments import nested_arguments
from evalpact.preflight.probes.output_cap import output_cap
from evalpact.preflight.probes.output_length import output_length
from evalpact.preflight.probes.parallel_calls import parallel_calls
from evalpact.preflight.probes.parameters import parameters
from evalpact.preflight.probes.precision import precision
from evalpact.preflight.probes.reasoning import reasoning
from evalpact.preflight.probes.schema_keywords import schema_keywords
from evalpact.preflight.probes.second_turn import second_turn
from evalpact.preflight.probes.stop_reason import stop_reason
from evalpact.preflight.probes.streaming import streaming
from evalpact.preflight.probes.structured_output import structured_output
from evalpact.preflight.probes.system_prompt import later_system, system_prompt
from evalpact.preflight.probes.token_counts import token_counts
from evalpact.preflight.probes.tool_calls import tool_calls
from evalpact.preflight.probes.tool_choice import tool_choice
from evalpact.preflight.probes.tool_results import tool_results
from evalpact.preflight.probes.tools import tools
from evalpact.preflight.probes.usage import usage

PROBES = (
    answers,
    parameters,
    answer_text,
    token_counts,
    history_counts,
    output_cap,
    cache,
    tools,
    system_prompt,
    later_system,
    history,
    schema_keywords,
    tool_calls,
    second_turn,
    parallel_calls,
    nested_arguments,
    tool_choice,
    earlier_calls,
    tool_results,
    tools_after_results,
    reasoning,
    structured_output,
    streaming,
    images,
    tool_result_images,
    output_length,
    context,
    long_tool_results,
    # These read all the replies so far.
    stop_reason,
    identity,
    precision,
    usage,
    chat_template,
)
