import numpy as np
from numpy.typing import NDArray

MAX_PHRASE_WORDS: int

def count_words(texts: list[str]) -> NDArray[np.int64]: ...
def count_phrases(texts: list[str]) -> NDArray[np.int32]: ...

class PhraseIndex:
    max_words: int
    def __init__(self, phrases: list[str]) -> None: ...
    def find(
        self, texts: list[str]
    ) -> tuple[NDArray[np.int32], NDArray[np.int64], NDArray[np.int64]]: ...
