// A JSON body of just under 64 KB, and a schema under which both contenders refuse unknown fields.
const object = (properties) => ({
  type: 'object',
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
});

const item = object({
  id: { type: 'integer', minimum: 0 },
  title: { type: 'string', maxLength: 80 },
  tags: { type: 'array', items: { type: 'string' } },
  author: object({ name: { type: 'string' }, verified: { type: 'boolean' } }),
});

const items = [];
while (JSON.stringify(items).length < 65_000) {
  const id = items.length;
  const author = { name: `Author ${id}`, verified: id % 2 === 0 };
  items.push({ id, title: `The title of item number ${id}`, tags: ['one', 'two'], author });
}

module.exports = {
  body: Buffer.from(JSON.stringify({ items })),
  plain: object({ items: { type: 'array', items: item } }),
};
