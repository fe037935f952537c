import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";

const { text } = await generateText({
  model: process.argv[3] === "anthropic" ? anthropic("claude-sonnet-4-5") : openai("gpt-4.1"),
  prompt: process.argv[2],
  stopWhen: stepCountIs(5),
  tools: {
    get_weather: tool({
      description: "Get the weather in a city.",
      inputSchema: z.object({ city: z.string() }),
      execute: async ({ city }) => `It is 18 degrees in ${city}.`,
    }),
  },
});
console.log(text);
