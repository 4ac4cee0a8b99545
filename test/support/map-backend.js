/** A backend for `rowStore`. Those that are given one Map share their rows. */
function mapBackend(rows = new Map()) {
  return {
    get: async (ids) => ids.flatMap((id) => rows.get(id) ?? []),
    scan: async (after, before, most) =>
      [...rows.keys()]
        .filter((id) => after < id && id < before)
        .sort()
        .slice(0, most)
        .map((id) => rows.get(id)),
    async commit(changes) {
      if (changes.some(({ row, ifVersion }) => rows.get(row.id)?.version !== ifVersion)) {
        return false;
      }
      for (const { row } of changes) rows.set(row.id, row);
      return true;
    },
  };
}

module.exports = { mapBackend };
