"""Finding the solved task that most resembles a new one."""

import math
import re
from collections import Counter

from rewardsmith.prompts.brief import Example


def by_similarity(examples: list[Example], task: str, variables: list[str]) -> list[Example]:
    """The most similar first: by cosine over task words and variable names, rare ones weighted."""
    documents = [_words(example.task, example.variables) for example in examples]
    query = _words(task, variables)
    frequency = Counter(word for words in (query, *documents) for word in words)

    def mass(words: set[str]) -> float:
        return math.fsum(math.log((len(documents) + 2) / frequency[word]) ** 2 for word in words)

    likeness = [mass(words & query) / math.sqrt(mass(words) or 1) for words in documents]
    return [examples[i] for i in sorted(range(len(examples)), key=lambda i: -likeness[i])]


def _words(task: str, variables: list[str]) -> set[str]:
    return {*re.findall(r"\w+", task.casefold()), *variables}
