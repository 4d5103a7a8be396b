// Talking to the server. The token moves from the address to this origin's storage, and goes out as a header.

export function takeToken() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (!given.has("token")) return;
  localStorage.token = given.get("token");
  history.replaceState(null, "", `#${given.get("at") ?? ""}`);
}

async function request(method, path, signal) {
  const response = await fetch(`/api/${path}`, { method, signal, headers: { Authorization: `Bearer ${localStorage.token}` } });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export const call = async (method, path) => (await request(method, path)).json();

// Hands each line of a feed to the listener for its topic, and connects again until aborted.
export async function follow(place, listeners, signal) {
  while (!signal.aborted) {
    try {
      const reader = (await request("GET", `feed/${place}`, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
        const lines = (rest + chunk.value).split("\n");
        rest = lines.pop();
        for (const [topic, value] of lines.flatMap((line) => Object.entries(JSON.parse(line)))) if (!signal.aborted) listeners[topic](value);
      }
    } catch (error) {
      if (!signal.aborted) listeners.cut(error);
    }
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}
