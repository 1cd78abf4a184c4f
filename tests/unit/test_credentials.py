"""What counts as a credential, and that a script's output shows none."""

import os

import pytest

from profine_ls.probe.host.output import OutputReader
from profine_ls.probe.wire.credentials import credentials_in


@pytest.mark.parametrize(
    ("name", "value", "hidden"),
    [
        ("HF_TOKEN", "hf_not_real", ["hf_not_real"]),
        ("WANDB_KEY", "0123456789abcdef", ["0123456789abcdef"]),
        ("DATABASE", "postgres://me:s3cr3t-pw@db/runs", ["s3cr3t-pw"]),
        ("MODEL_KEY", "resnet50", []),
        ("DB_PASSWORD", "training", []),  # masking it would garble paths and messages
        ("PAD_TOKEN", "<|finetune_right_pad|>", []),
        ("APPLICATION_CREDENTIALS", __file__, []),
    ],
)
def test_which_values_are_masked(name, value, hidden):
    assert credentials_in({name: value}) == hidden


def test_a_credential_that_is_printed_in_two_pieces_is_masked():
    reading, writing = os.pipe()
    pieces, heard = [b"6789 and abc"], []

    def hear(text):
        heard.append(text)
        if pieces:
            os.write(writing, pieces.pop())
            os.close(writing)

    os.write(writing, b"token abc-12345")
    with os.fdopen(reading, "rb") as pipe:
        (reader := OutputReader(pipe, hear, [], ["abc-123456789"])).run()
    assert "".join(heard) == reader.tail == "token <masked> and abc"
