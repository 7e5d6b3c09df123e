"""What a provider's refusal means, and when a model has read less than it was sent."""

import pytest

from runscore.judge import asking
from runscore.judge.errors import JudgeError, NoStructuredOutputError, refusal_as_error
from runscore_contracts.evaluations import Usage


def refusal(status, message):
    return refusal_as_error(status, {}, [{"error": {"message": message}}], {"response_format": {}})


@pytest.mark.parametrize(
    ("status", "message", "trouble", "words"),
    [
        (400, "API key not valid. Please pass a valid API key.", "token_refused", "refuses the API key"),
        (400, "API key expired. Please renew the API key.", "token_refused", "refuses the API key"),
        (400, "You have reached your specified API usage limits.", "no_quota", "quota or credit"),
        (403, "Key limit exceeded (monthly limit)", "no_quota", "quota or credit"),
        (429, "Usage limit reached. Try again in 20s", "rate_limited", "429"),
        (403, "This model requires moderation. Your input was flagged.", "failing", "content filter"),
        (403, "Project `p` does not have access to model `m`", "failing", "no such model"),
        (403, "Forbidden", "token_refused", "refuses the API key"),
    ],
)
def test_a_refusal_goes_by_its_words_before_its_status(status, message, trouble, words):
    error = refusal(status, message)
    assert (error.trouble, words in str(error)) == (trouble, True)


@pytest.mark.parametrize(
    "message",
    [
        "Unknown name \"additionalProperties\" at 'generation_config.response_schema'",
        "Schemas contains too many parameters with union types",
    ],
)
def test_a_refused_schema_is_asked_for_again_without_it(message):
    assert isinstance(refusal(400, message), NoStructuredOutputError)


def test_a_filter_that_gives_its_reason_is_still_a_filter():
    with pytest.raises(JudgeError, match="content filter"):
        asking._reply_text({"finish_reason": "content_filter: PROHIBITED_CONTENT", "message": {}})


@pytest.mark.parametrize(
    "words",
    ["कृपया मेरी सहायता कीजिए", "আমাকে একটু সাহায্য করুন", "தயவுசெய்து எனக்கு உதவி செய்யுங்கள்", "please help me now"],
)
def test_a_word_counts_as_one_token_at_least_in_any_script(words):
    question = asking.Question([{"role": "user", "content": f"{words} " * 500}], is_shortened=False)
    asking._check_model_read_whole_prompt(question, Usage(input_tokens=2000, output_tokens=1))
    with pytest.raises(JudgeError, match="read only"):
        asking._check_model_read_whole_prompt(question, Usage(input_tokens=1999, output_tokens=1))
