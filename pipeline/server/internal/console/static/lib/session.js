// Who is signed in. The token lasts as long as the tab.

const key = "sluice-token";

export const session = {
  /** who is the server's description of the token, once it has been asked. */
  who: null,
  get token() { return sessionStorage.getItem(key); },
  get isAdmin() { return this.who?.role === "admin"; },
  get canDeploy() { return this.isAdmin || this.who?.role === "deploy"; },
  begin(token) {
    this.who = null;
    sessionStorage.setItem(key, token);
  },
  /** end forgets the token, and tells the page why. */
  end(reason) {
    this.who = null;
    sessionStorage.removeItem(key);
    dispatchEvent(new CustomEvent("signout", { detail: reason }));
  },
};
