// All that is chosen stands in the address, as `#section?key=value`, so any view can be linked to.

export function route() {
  const [, section, query] = location.hash.match(/^#?([^?]*)\??(.*)/s);
  return { section, params: Object.fromEntries(new URLSearchParams(query)) };
}

/** Leaves out what is not set. */
export function withQuery(path, params = {}) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value != null && value !== "")));
  return query ? `${path}?${query}` : path;
}

export const link = (section, params) => `#${withQuery(section, params)}`;

/** This view with other choices, from its first row. */
export function changed(choices) {
  const { section, params } = route();
  return link(section, { ...params, offset: null, ...choices });
}
