from dataclasses import dataclass

import pytest

from agentcell.errors import UsageError
from agentcell.toolsy import (
    CallContext,
    Manifest,
    ManifestSet,
    Pause,
    Registry,
    RegistryBuilder,
    RunEnv,
    ToolError,
    tool,
)


@dataclass
class User:
    name: str


def read():
    return "read"


def delete(paths: list[str], force: bool = False):
    return paths


def test_manifest_sets_and_contracts_need_no_registry(raises_code):
    manifests = ManifestSet([tool(read), Manifest("list")])
    assert list(manifests) == ["list", "read"]
    manifests.require(["read"])
    with raises_code("TOOLS_CONTRACT_MISSING", match="copy, move"):
        manifests.require(["move", "read", "copy"])


def test_names_are_unique():
    with pytest.raises(UsageError, match="'read'"):
        Registry([read, tool(delete, name="read")])


def test_a_built_registry_does_not_follow_its_builder():
    async def shout(env, proceed):
        async for chunk in proceed():
            yield chunk.text.upper()

    builder = RegistryBuilder().add(read).use(shout)
    registry = builder.build()
    builder.add(delete).guard(lambda env: False)
    assert list(registry.manifests) == ["read"]
    assert registry.session().call("read").decode(str) == "READ"
    with pytest.raises(ToolError, match="denied"):
        builder.build().session().call("read")
    with pytest.raises(AttributeError):
        registry.manifests = ManifestSet()


def test_an_unknown_tool_raises_with_a_hint(session_of, raises_code):
    with raises_code("TOOL_NOT_FOUND", match="Did you mean 'read'"):
        session_of(read).call("raed")


def test_a_view_only_narrows(raises_code):
    registry = Registry([read, delete])
    view = registry.view(["read"], required=["read"])
    assert [list(r.manifests) for r in (view, view.view(), view.view([]))] == [["read"], ["read"], []]
    with raises_code("CAPABILITY_DENIED") as raised:
        view.session().call("delete", {"paths": []})
    assert "Did you mean" not in raised.value.message
    with raises_code("TOOLS_CONTRACT_MISSING"):
        view.view(["delete"])
    with raises_code("TOOLS_CONTRACT_MISSING"):
        registry.view(["read"], required=["delete"])


def test_policies_run_in_order_and_the_first_denial_wins(raises_code):
    asked = []

    def policy(label, verdict):
        async def ask(env):
            asked.append(label)
            return verdict

        return ask

    registry = Registry([tool(lambda: asked.append("ran"), name="go")], policies=[policy("root", True)])
    with raises_code("POLICY_DENIED"):
        registry.view(policy=policy("view", False)).view(policy=policy("inner", True)).session().call("go")
    registry.session().call("go")
    assert asked == ["root", "view", "root", "ran"]


@pytest.mark.parametrize(
    ("policy", "code"),
    [
        (lambda env: None, "POLICY_DENIED"),
        (lambda env: "no", "POLICY_DENIED"),
        (lambda env: 1 / 0, "INTERNAL"),
    ],
)
def test_policies_fail_closed(session_of, raises_code, policy, code):
    with raises_code(code):
        session_of(read, policies=[policy]).call("read")


def test_a_policy_may_pause_a_call(session_of):
    def ask_first(env):
        raise Pause(f"Run {env.manifest.name}?")

    outcome = session_of(read, policies=[ask_first]).call("read")
    assert (outcome.control.reason, outcome.result) == ("Run read?", None)


def test_a_policy_sees_what_the_handler_gets_and_cannot_change_it(session_of, raises_code):
    def meddle(env):
        env.arguments["paths"].append("more")
        return env.arguments["force"] is False

    session = session_of(delete, policies=[meddle])
    assert session.call("delete", {"paths": ["a"]}).decode(list) == ["a"]
    with raises_code("POLICY_DENIED"):
        session.call("delete", {"paths": [], "force": "yes"})


def test_requirements_must_be_granted(session_of, raises_code):
    session = session_of(tool(read, requirements=["files", "audit"]))
    with raises_code("POLICY_DENIED", match="needs audit,"):
        session.call("read", context=CallContext(grants="files"))
    assert session.call("read", context=CallContext(grants=["files", "audit"])).error is None


def test_subject_and_scope_are_typed(raises_code):
    def whoami(env: RunEnv):
        return f"{env.subject(User).name} in {env.scope(int)}"

    session = Registry([whoami]).session(context=CallContext(User("ada"), 1))
    assert session.call("whoami").decode(str) == "ada in 1"
    assert session.call("whoami", context=CallContext(User("bob"), 2)).decode(str) == "bob in 2"
    with raises_code("DEPENDENCY_MISSING", match="subject is str, not User"):
        session.call("whoami", context=CallContext("ada", 1))


def test_failed_calls_count_towards_the_step_limit(raises_code):
    session = Registry([read]).session(max_steps=2)
    session.call("read")
    session.call("read", "{")
    with raises_code("MAX_STEPS_EXCEEDED"):
        session.call("read")
    assert session.steps == 2


def test_an_env_works_without_a_session_except_for_state(raises_code):
    env = RunEnv(limit=0, nothing=None)
    env.put(User, User("ada"))
    assert (env.require("limit", int), env.require(User), env.context) == (0, User("ada"), CallContext())
    assert env.lookup("limit") == 0
    assert env.lookup("absent") is env.lookup("limit", str) is None
    for key in [("absent",), ("nothing",), ("limit", str)]:
        with raises_code("DEPENDENCY_MISSING"):
            env.require(*key)
    with raises_code("SESSION_MISSING"):
        env.state["x"] = 1


def test_sessions_can_share_dependencies_but_never_state():
    def visit(env: RunEnv):
        env.state["visits"] = env.state.get("visits", 0) + 1
        env.put("visits", env.require("visits") + 1)

    env, registry = RunEnv(visits=0), Registry([visit])
    first, second = registry.session(env=env), registry.session(env=env)
    for session in (first, first, second):
        session.call("visit")
    assert (first.state, second.state, env.require("visits")) == ({"visits": 2}, {"visits": 1}, 3)
