"""Lets these notebooks run before you have signed in.

With a credential, `driver` is your provider and nothing else happens. With none, the real Claude Code CLI
talks to a scripted model that knows the prompts in this folder, and every run says so in its header.
"""

from collections.abc import Callable

from IPython.core.getipython import get_ipython

from agentcell import SetupError
from agentcell.agents.providers import first_ready_driver
from agentcell.testing import Call, ModelRequest, ScriptedModel, Think

_PLOT = """\
# Plot depth against length
import matplotlib.pyplot as plt

figure, axes = plt.subplots(figsize=(6, 3))
for species, birds in penguins.groupby("species"):
    axes.scatter(birds.bill_length_mm, birds.bill_depth_mm, s=14, label=species)
axes.set(xlabel="Bill length (mm)", ylabel="Bill depth (mm)")
axes.legend();"""
_SLOPES = """\
# Fit a slope for each species
slopes = penguins.groupby("species").apply(
    lambda birds: birds.bill_depth_mm.cov(birds.bill_length_mm) / birds.bill_length_mm.var()
)
slopes.round(2).to_frame("mm of depth per mm of length")"""
_FILL = """\
# Fill the missing masses
medians = penguins.groupby("species").body_mass_g.transform("median")
penguins["body_mass_g"] = penguins.body_mass_g.fillna(medians)"""
_DELAYS = """\
SELECT name, count(arr_delay) AS arrived, round(avg(arr_delay), 1) AS minutes
FROM flights LEFT JOIN airlines USING (carrier)
GROUP BY name HAVING count(*) >= 10000 ORDER BY minutes DESC"""
_BY_ORIGIN = {"group_by": ["origin"], "sort": [{"column": "count", "descending": True}]}


def _try(code: str) -> Callable[[ModelRequest], Call]:
    """A step on copies. On a machine with no boundary there is only `run_python`."""
    return lambda request: Call(
        "try_python" if "try_python" in str(request.body) else "run_python", {"code": code}
    )


def _mean_mass(by: str) -> Call:
    query = {"group_by": [by], "aggregates": [{"function": "mean", "column": "body_mass_g"}]}
    return Call("query_table", {"name": "penguins", "query": query})


def _label(request: ModelRequest) -> Call:
    def label(row: str) -> dict[str, object]:
        topic = "billing" if "charge" in row or "invoice" in row else "bug" if "error" in row else "question"
        return {"topic": topic, "urgent": "!" in row}

    text = request.text.lower()
    if lines := text.partition("<rows>\n")[2].partition("\n</rows>")[0].splitlines():
        answers = [{"id": line.split()[0], "answer": label(line)} for line in lines]
        return Call("StructuredOutput", {"answers": answers})
    return Call("StructuredOutput", label(text.partition("<row>")[2].partition("</row>")[0]))


# For a phrase in a prompt, the model's replies in order. After a tool call it is asked for the next.
_SCRIPT = {
    "is the heaviest": [
        _mean_mass("species"),
        "**Gentoo**, at 5,076 g on average. Chinstrap (3,733 g) and Adelie (3,701 g) are nearly equal.",
    ],
    "Plot bill depth": [
        _try(_PLOT),
        "Over all birds, longer bills are *shallower*. Within each species they are *deeper*. "
        "That is Simpson's paradox: Gentoo bills are long and thin, and they pull the overall line down.",
    ],
    "slope within each": [
        _try(_SLOPES),
        "Each slope $b$ in $depth = a + b \\cdot length$ is near 0.2.",
    ],
    "fill the missing masses": [
        [Think("This has to stay, so it needs the kernel."), Call("run_python", {"code": _FILL})],
        "I filled two masses, of one Adelie and one Gentoo. No row was dropped.",
    ],
    "by island": [_mean_mass("island"), "**Biscoe** has the heaviest birds, since all Gentoos live there."],
    "by sex": [_mean_mass("sex"), "Males weigh 4,546 g on average, and females 3,862 g."],
    "is missing": ["Eleven birds have no `sex`, and two of them have no measurements either."],
    "Profile the birds": [
        Call("birds_on", {"island": "Dream"}),
        Call("StructuredOutput", {"island": "Dream", "species": ["Adelie", "Chinstrap"], "birds": 124}),
    ],
    "arrives latest": [
        Call("query_sql", {"name": "warehouse", "sql": _DELAYS}),
        "**ExpressJet**, 15.8 minutes late on average over the 51,108 of its flights that arrived. "
        "Envoy Air is next, at 10.8 minutes.",
    ],
    "From which airport": [
        Call("query_table", {"name": "late", "query": _BY_ORIGIN}),
        "**Newark**, with 11,119 flights that arrived over an hour late. JFK had 8,938, and LaGuardia 7,732.",
    ],
    "Label this support ticket": [_label],
    "lives on Torgersen": [Call("birds_on", {"island": "Torgersen"}), "Only Adelie penguins: 52 of them."],
}
_UNKNOWN = "I am a scripted model, and know only the examples' prompts. Run `%agentcell login claude`."


def _reply(request: ModelRequest) -> object:
    given = 0
    for message in reversed(request.body["messages"]):
        if message["role"] == "assistant":
            given += 1
        elif message["role"] == "user" and "tool_result" not in str(message):
            prompt = str(message).rpartition("</history>")[2]  # After a replay, earlier turns come first.
            known = (replies for phrase, replies in _SCRIPT.items() if phrase in prompt)
            return [*next(known, [])[given:], _UNKNOWN][0]
    return _UNKNOWN


try:
    driver = first_ready_driver()
except SetupError:
    driver = ScriptedModel(*[_reply] * 10_000, delay=0.02).driver("claude")
    get_ipython().config.AgentMagics.agent = driver
    print("A scripted model stands in. After `%agentcell login claude`, restart the kernel.")
