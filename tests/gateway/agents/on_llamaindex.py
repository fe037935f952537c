import asyncio
import sys

from llama_index.core import Document, VectorStoreIndex
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI

NOTES = ("It is 18 degrees in Paris.", "It is 4 degrees in Oslo.")
retriever = VectorStoreIndex.from_documents([Document(text=each) for each in NOTES]).as_retriever(
    similarity_top_k=1
)


def get_weather(city: str) -> str:
    """Get the weather in a city."""
    return retriever.retrieve(city)[0].text


async def main():
    print(await FunctionAgent(tools=[get_weather], llm=OpenAI("gpt-4.1")).run(sys.argv[1]))


asyncio.run(main())
