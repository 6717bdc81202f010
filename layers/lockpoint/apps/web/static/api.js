// Calls to the API. A failure is thrown in the form of the API's own errors: {code, message, packages}.

const TIMEOUT_SECONDS = 35; // API Gateway gives up at 30
// API Gateway and proxies answer some failures themselves.
const GATEWAY_CAUSES = {
  413: "That file is too large.",
  429: "Too many requests. Try again in a moment.",
  504: "The server took too long to answer.",
};

export const BASE_URL = new URL(".", location.href).href.slice(0, -1);

let token = "";
export const hasToken = () => token !== "";
export function setToken(value) {
  token = value;
}

async function send(path, body, signal) {
  const timeout = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
  try {
    const reply = await fetch(`v1/${path}`, {
      method: body === undefined ? "GET" : "POST",
      body,
      headers: { "Content-Type": "application/octet-stream", ...(token && { Authorization: `Bearer ${token}` }) },
      signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
    });
    return { ok: reply.ok, status: reply.status, content: await reply.blob() };
  } catch {
    throw timeout.aborted
      ? { message: `The server did not answer within ${TIMEOUT_SECONDS} seconds. Try again.` }
      : { message: "The server cannot be reached. It may have stopped, or you may be offline." };
  }
}

const parsed = (content) =>
  content
    .text()
    .then(JSON.parse)
    .catch(() => null);

export async function askForFile(path, body, signal) {
  const { ok, status, content } = await send(path, body, signal);
  if (ok) return content;
  const own = (await parsed(content))?.error;
  throw own?.code ? own : { message: `${GATEWAY_CAUSES[status] ?? "The server gave no answer."} (HTTP ${status})` };
}

export async function ask(path, body, signal) {
  const reply = await parsed(await askForFile(path, body, signal));
  if (!reply) throw { message: "The server's answer is not lockpoint's. A proxy may be in the way." };
  return reply;
}
