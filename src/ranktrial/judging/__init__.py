"""Labels from models and people, and the questions and verdicts that a chat model writes."""
