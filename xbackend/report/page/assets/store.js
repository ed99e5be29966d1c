// Payloads, inflated on first use; and the address, which names a view and its state.

const inflated = new Map();
const wholeFileRead = new Promise((done) => addEventListener("DOMContentLoaded", done));

async function inflate(name) {
  // An element is complete once something follows it.
  if (!byId(`p${name}`)?.nextSibling) await wholeFileRead;
  const binary = atob(byId(`p${name}`).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

function payload(name) {
  if (!inflated.has(name)) inflated.set(name, inflate(name));
  return inflated.get(name);
}

/** The inverse of storing each number as its distance from the one before. */
function summed(steps) {
  let total = 0;
  return steps.map((step) => (total += step));
}

const hrefOf = (route) => `#/${encodeURI(route)}`;

function address() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const state = new URLSearchParams(query);
  try {
    return { route: decodeURI(path), state };
  } catch {
    return { route: path, state };
  }
}

/** Puts it in the link, without a new step for the back button. */
function remember(name, value) {
  const { route, state } = address();
  if (value) state.set(name, value);
  else state.delete(name);
  const query = String(state).replaceAll("%3A", ":");
  history.replaceState(history.state, "", hrefOf(route) + (query && `?${query}`));
}
