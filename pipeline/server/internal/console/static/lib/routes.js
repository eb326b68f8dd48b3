// The addresses of the views: #/TENANT, #/TENANT/jobs/JOB/TAB and #/TENANT/playground/JOB.

export const href = (...names) => "#/" + names.filter(Boolean).map(encodeURIComponent).join("/");

/** current returns the names in the address, or none if it is malformed. */
export function current() {
  try {
    return location.hash.startsWith("#/") ? location.hash.slice(2).split("/").map(decodeURIComponent) : [];
  } catch {
    return [];
  }
}

/** takeToken removes #token=... from the address and the history, and returns the token. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (token !== null) history.replaceState(null, "", location.pathname);
  return token;
}
