"""Running a Lua health check."""

from typing import Any, NoReturn

from lupa.lua52 import LuaRuntime  # Argo CD's Lua is 5.1 with `goto`.

_MEMORY = 64 * 1024 * 1024

# Texts come back as bytes in a table, since a script may cut a character in two.
_HARNESS = """
local source, obj, steps = ...
local env = {obj = obj, unpack = table.unpack, print = function() end, _VERSION = "Lua 5.1"}
for name in ([[assert error getmetatable ipairs math next pairs pcall rawequal rawget rawset select
               string table tonumber tostring type xpcall]]):gmatch("%S+") do
  env[name] = _G[name]
end
env._G, env.os = env, {difftime = os.difftime}
-- Both are in UTC, whatever the zone of this process.
env.os.date = function(format, time) return os.date((format or "%c"):gsub("^!?", "!"), time) end
env.os.time = function(date)
  if date == nil then return os.time() end
  local as_local = os.time(setmetatable({isdst = false}, {__index = date}))
  return 2 * as_local - os.time(os.date("!*t", as_local))
end
env.require = function(name) return env[name] or error("there is no module " .. tostring(name), 2) end
env.setmetatable = function(value, meta)
  if meta and rawget(meta, "__gc") ~= nil then error("__gc would run on another script's time", 2) end
  return setmetatable(value, meta)
end
table.getn = function(list) return #list end
string.dump = nil

local byte, type, next, rawget = string.byte, type, next, rawget
local function bytes(text) return type(text) == "string" and {byte(text, 1, 2000)} or {} end

local check, result = load(source, "=health.lua", "t", env)
local ran = false
if check then
  local thread = coroutine.create(check)
  -- From then on every step fails, so that a script cannot catch the error and go on.
  local function stop() debug.sethook(stop, "", 1) error("it ran for too long", 0) end
  if steps > 0 then debug.sethook(thread, stop, "", steps) end
  ran, result = coroutine.resume(thread)
end
if not ran then return "error", {}, bytes(result) end
if result == nil or (type(result) == "table" and next(result) == nil) then return "nothing", {}, {} end
if type(result) ~= "table" then return "error", {}, bytes("it returned a " .. type(result)) end
return "verdict", bytes(rawget(result, "status")), bytes(rawget(result, "message"))
"""


def run(source: str, obj: Any, steps: int = 0) -> dict[str, Any]:
    """Each run has an interpreter of its own, so that no script leaves anything for the next.

    `steps` limits its instructions, where no worker's clock would stop it.
    """
    lua = LuaRuntime(
        max_memory=_MEMORY,
        register_eval=False,
        register_builtins=False,
        attribute_filter=_deny,
        overflow_handler=float,
    )
    outcome, *texts = lua.execute(_HARNESS, source, lua.table_from(obj, recursive=True), steps)
    status, message = (bytes(text.values()).decode(errors="replace") for text in texts)
    if outcome == "error" and message == "not enough memory":
        raise MemoryError
    if outcome == "error":
        return {"error": message or "it raised an error"}
    return {"status": status, "message": message} if outcome == "verdict" else {}


def _deny(*_: object) -> NoReturn:
    raise AttributeError
