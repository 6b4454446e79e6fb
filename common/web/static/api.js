// Talking to the daemon that served the page.

const PATIENCE_MS = 10000;

/** The daemon has answered, and said why not. */
export class Refusal extends Error {}

/** With a `body`, it is posted. */
export async function ask(path, body) {
  const post = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    // The tap that sends a claim also leaves for another app.
    keepalive: true,
  };
  const response = await fetch(`api/${path}`, { signal: AbortSignal.timeout(PATIENCE_MS), ...post });
  const answer = await response.json();
  if (!response.ok) throw new Refusal(answer.error);
  return answer;
}

/** Runs `refresh` again and again while the page is in view, never two at once, and passes what
 * it throws to `onFault`. Returns a function that makes the next run start at once. */
export function keepFresh(refresh, onFault, everyMs) {
  let wake = () => {}, isWanted = false;
  const now = () => {
    isWanted = true;
    wake();
  };
  document.addEventListener("visibilitychange", now);
  queueMicrotask(async () => {
    for (;;) {
      isWanted = false;
      if (!document.hidden) await refresh().catch(onFault);
      if (!isWanted) await new Promise((resolve) => setTimeout((wake = resolve), everyMs));
    }
  });
  return now;
}
