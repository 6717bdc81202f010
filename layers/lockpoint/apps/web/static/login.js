// The form that asks for the stack's token. It stays until the server has accepted one.

import { setToken } from "./api.js";
import { $ } from "./elements.js";
import { refreshStatus } from "./status.js";

export function askForToken(takesFocus = true) {
  $("login").hidden = false;
  if (takesFocus) $("token").focus();
}

// Returns what is wrong with the token, or an empty string.
async function tryToken(token) {
  // A header cannot carry other characters, so such a token is not sent.
  if (!/^[ -~]+$/.test(token)) return "Wrong token. It holds a character that no token has, such as a curly quote.";
  setToken(token);
  const error = await refreshStatus();
  if (error?.code === "unauthorized") return "Wrong token. It may have been replaced.";
  return error?.message ?? "";
}

export function onLogin(then) {
  $("login").onsubmit = async (event) => {
    event.preventDefault();
    $("token-problem").textContent = "";
    const problem = await tryToken($("token").value.trim());
    $("token-problem").textContent = problem;
    if (problem) {
      $("token").focus();
      $("token").select();
    } else {
      $("token").value = "";
      $("login").hidden = true;
      then();
    }
  };
}
