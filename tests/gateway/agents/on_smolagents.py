import sys

from smolagents import CodeAgent, OpenAIModel, ToolCallingAgent, tool


@tool
def get_weather(city: str) -> str:
    """Get the weather in a city.

    Args:
        city: Its name.
    """
    return f"It is 18 degrees in {city}."


kind = CodeAgent if "--code" in sys.argv else ToolCallingAgent
print(kind(tools=[get_weather], model=OpenAIModel("gpt-4.1")).run(sys.argv[1]))
