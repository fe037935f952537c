import sys

import dspy

dspy.configure(lm=dspy.LM("openai/gpt-4.1"))
print(dspy.ChainOfThought("question -> answer")(question=sys.argv[1]).answer)
