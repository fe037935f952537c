import os
import sys
from pathlib import Path

from smolagents import OpenAIModel, ToolCallingAgent, tool


@tool
def get_weather(city: str) -> str:
    """Get the weather in a city.

    Args:
        city: Its name.
    """
    return f"It is 18 degrees in {city}."


agent = ToolCallingAgent(tools=[get_weather], model=OpenAIModel("gpt-4.1"))
# Its log goes to standard output.
Path(os.environ["EVALPACT_ANSWER"]).write_text(str(agent.run(sys.argv[1])))
