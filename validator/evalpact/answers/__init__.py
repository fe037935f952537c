"""Finding the answer in a reply, by the rules of `spec/answers.md`."""
