"""The JSON that a bundle stores or a command prints. `spec/schemas/` says what each key means."""

from typing import Any, Literal, NotRequired, TypedDict

from evalpact.resources import Json


class Counts(TypedDict):
    planned: NotRequired[int]
    pending: NotRequired[int]
    passed: int
    failed: int
    unsupported: int
    unscored: int


class Figures(TypedDict):
    """The figures of a whole run, or of one tag."""

    score: float | None
    interval: list[float] | None
    standard_error: float | None
    bounds: list[float] | None
    coverage: float | None
    tasks: int
    clusters: NotRequired[int]
    counts: Counts
    metrics: Json
    """By the name that a gate or an option gives."""


class FailureExample(TypedDict):
    task: str
    trial: int
    detail: str


class FailureCount(TypedDict):
    cause: str
    component: str
    outcome: str
    count: int
    example: FailureExample
    names: NotRequired[dict[str, int]]


class StageCount(TypedDict):
    stage: str
    passed: int
    failed: int


class CheckFigures(TypedDict):
    graded: int
    pass_rate: float
    mean_share: float | None
    macro_pass_rate: float | None
    macro_f1: float | None
    mean_reward: NotRequired[float | None]


class CallFigures(TypedDict):
    calls: dict[str, int]
    failures: int
    ended_cleanly: int
    signatures: dict[str, int]


class Spent(TypedDict):
    requests: int | None
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None


class RoleSpent(Spent):
    retries: int | None
    errors: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None


class ModelSpent(Spent):
    settings: Json


class JudgedGate(TypedDict):
    metric: str
    k: int | None
    tag: str | None
    min: float | None
    max: float | None
    value: float | None
    met: bool | None


class RerunTasks(TypedDict):
    now_pass: list[str]
    still_fail: list[str]


class CorrectedScore(TypedDict):
    score: float | None
    interval: list[float] | None
    labels: int
    disagreements: int | None
    weight: float | None
    unused_rulings: int
    next_item: str | None


class WordingCounts(TypedDict):
    failed: int
    judged: int
    judge_passed: int


class FlippedTask(TypedDict):
    task: str
    first: float
    second: float
    cause: NotRequired[str]
    first_task: NotRequired[str]


class ChangedTask(TypedDict):
    task: str
    change: Literal["added", "edited", "removed"]
    first: float | None
    second: float | None


class Edit(TypedDict):
    component: str
    name: str
    change: Literal["added", "edited", "removed"]
    diff: str | None


class TagScores(TypedDict):
    tag: str
    tasks: int
    first: float
    second: float
    p_value: float


class TagFall(TagScores):
    level: float


class TagDifference(TagScores):
    difference: float
    interval: list[float]
    significant: bool


class TagFigures(TypedDict):
    score: float | None
    interval: list[float] | None
    tasks: int


class Decision(TypedDict):
    """The verdict on one run against a baseline."""

    verdict: Literal["pass", "fail", "undecided"]
    reason: str
    sentence: str
    baseline: str
    candidate: str
    margin: float | None
    level: float
    tasks: int
    baseline_tasks: int
    clusters: int
    difference: float | None
    bounds: list[float] | None
    p_value: float | None
    more_tasks: int | None
    gain: Literal["proven", "seen"] | None
    newly_failing: list[FlippedTask]
    fallen_tags: list[TagFall]
    changed_tasks: list[ChangedTask]
    renamed: dict[str, str]
    differing_components: NotRequired[list[str]]
    edits: NotRequired[list[Edit]]


class Summary(Figures):
    min_coverage: float
    trials_per_task: int
    causes: dict[str, int]
    components: dict[str, int]
    failures: list[FailureCount]
    stages: list[StageCount] | None
    checks: dict[str, CheckFigures]
    diagnosis: CallFigures | None
    usage: dict[str, RoleSpent]
    tags: dict[str, Figures]
    gates: list[JudgedGate]
    rerun: NotRequired[RerunTasks]
    overridden: NotRequired[dict[str, int]]
    verdict: NotRequired[Decision]
    corrected: NotRequired[CorrectedScore]
    wording: NotRequired[WordingCounts]
    models: NotRequired[dict[str, ModelSpent]]


class GitState(TypedDict):
    commit: str
    dirty: bool


class RunHeader(TypedDict):
    """`run.json`."""

    format: int
    grading_rules: NotRequired[int]
    trace_rules: NotRequired[int]
    kind: Literal["run", "public", "imported"]
    id: str
    name: str
    digest: str | None
    digests: dict[str, str] | None
    model: str | None
    source: str | None
    git: GitState | None
    aggregates: NotRequired[dict[str, dict[str, float]]]
    subset: NotRequired[bool]
    clock: NotRequired[str | None]
    note: NotRequired[str | None]
    parent: str | None
    imported: Json | None
    plan: Json
    options: Json
    started: str
    host: Json | None
    versions: dict[str, str]
    withheld: list[str]


class KeyDifference(TypedDict):
    component: str
    key: str
    values: list[Any]


class SeparatingRun(TypedDict):
    base: str
    component: str
    taken_from: str


class Remark(TypedDict):
    code: str
    message: str


class ComparedSystem(TypedDict):
    name: str
    digest: str | None
    score: float | None
    interval: list[float] | None
    tasks: int
    counts: Counts
    cost_per_trial: float | None
    score_without_route_failures: float | None
    tags: dict[str, TagFigures]
    causes: dict[str, int]


class Pair(TypedDict):
    first: str
    second: str
    tasks: int
    difference: float | None
    interval: list[float] | None
    p_value: float | None
    p_unadjusted: float | None
    test: str | None
    significant: bool
    tasks_needed: int | None
    differing_components: list[str]
    attributable_to: str | None
    difference_without_route_failures: float | None
    order_flips: bool
    gained: list[FlippedTask]
    lost: list[FlippedTask]
    attribution: str
    route_failures: list[int]
    tags: list[TagDifference]
    changed_tasks: list[ChangedTask]
    renamed: dict[str, str]
    edits: list[Edit]


class SaturatedTag(TypedDict):
    tag: str | None
    tasks: int
    at: Literal["ceiling", "floor"]


class Comparison(TypedDict):
    verdict: Literal["pass", "fail", "undecided"]
    verdicts: list[Decision]
    differing_components: list[str]
    unknown_components: list[str]
    attributable_to: str | None
    attribution: str
    differences: list[KeyDifference]
    separating_runs: list[SeparatingRun]
    warnings: list[Remark]
    systems: list[ComparedSystem]
    pairs: list[Pair]
    groups: list[list[str]]
    saturated_tags: list[SaturatedTag]
    regressions: list[str]
    clues: list[Remark]


class Event(TypedDict, total=False):
    """One event of a trace. Its kind, in `event`, says which of the other keys it has."""

    event: str
    to: str
    seconds: float
    # A message, or what was said.
    number: int
    role: Any
    text: str
    images: list[dict[str, str]]
    image_places: list[int]
    calls: list[dict[str, str]]
    call_id: str
    is_error: bool
    reasoning: str
    wire: Any
    # A request.
    keep: int
    add: list[int]
    tools: str
    schema: str
    seed: int
    controls: Json
    order: int
    model: Any
    """The name that a request gave, or that a reply did if it gave one."""
    settings: Json
    under_test: bool
    sent: Json
    # A reply, or an error.
    message: int
    stop: Any
    usage: Json
    id: str | None
    provider: str | None
    defects: list[str]
    raw: Any
    content_type: str
    blob: str
    cause: str
    detail: str
    lasting: bool
    status: Any
    """An error's HTTP status, or how a call went."""
    # A tool call.
    step: int
    tool: str
    arguments: Json | None
    result: str
    wrote: bool | None
    recoverable: bool
    injected: bool
    inside: str | None
    own: bool
    # The work, and a note.
    answer: str
    state: Any
    files: dict[str, str | None]
    kind: str
    details: Json
