"""The tool that a contract with more than one submission offers."""

from evalpact.rig.messages import Tool

SUBMIT = Tool(
    "submit",
    "Hand in your work so far for grading. You may go on while submissions are left. "
    "Once you have submitted, only what you submit is graded.",
    {
        "type": "object",
        "properties": {
            "answer": {"type": "string", "description": "Your answer, if the task asks for one."}
        },
        "additionalProperties": False,
    },
)
