import { ask } from "../shared/api.js";
import { el, show } from "../shared/dom.js";
import { moment, number } from "../shared/words.js";
import { hash, note, pagedTable, reading } from "./parts.js";
import { link, withQuery } from "./route.js";

const blockLink = (height) => el("a", { href: link("ledger", { block: height }) }, number(height));
const contents = (counts) => Object.entries(counts).map(([type, count]) => (count > 1 ? `${number(count)} × ${type}` : type)).join(", ");
const minedAt = ({ height, time }) => (height ? moment(time) : "Genesis");

const TRANSACTION = [
  ["Type", (row) => row.type],
  ["What", (row) => el("span", { class: "name" }, row.summary)],
];

async function blocks({ offset }) {
  const found = await ask(withQuery("blocks", { offset }));
  return [reading(found), pagedTable([
    ["Block", (row) => blockLink(row.height)],
    ["Time", minedAt],
    ["Transactions", (row) => el("span", { class: "name" }, contents(row.transactions))],
    ["Miner", (row) => (row.height ? row.miner : null), "wide"],
    ["Signers", (row) => row.signers.length || null, "figure wide"],
    ["Hash", (row) => hash(row.hash, 16), "figure wide"],
  ], found, "", (row) => row.height)];
}

async function oneBlock({ block: asked, offset }, head) {
  const found = await ask(withQuery(`blocks/${encodeURIComponent(asked)}`, { offset })), { block } = found;
  const step = (text, to) => el("a", { class: "button", href: to >= 0 && to <= head && link("ledger", { block: to }) }, text);
  const facts = [
    ["Hash", el("code", {}, block.hash)],
    ["Time", minedAt(block)],
    ...(block.height ? [["Miner", `${block.miner}, in turn ${block.turn}`], ["Signers", block.signers.join(", ")]] : []),
  ];
  return [
    el("div", { class: "card block" },
      el("div", { class: "heading" }, el("h2", {}, `Block ${number(block.height)}`), step("Earlier", block.height - 1), step("Later", block.height + 1)),
      el("dl", {}, facts.map(([term, value]) => [el("dt", { class: "quiet" }, term), el("dd", {}, value)]))),
    pagedTable([...TRANSACTION, ["Transaction", (row) => hash(row.id, 64), "figure wide"]], found, ""),
  ];
}

async function lookUp({ q, offset }) {
  const found = await ask(withQuery("transactions", { q, offset }));
  return [
    reading(found),
    pagedTable([
      ["Block", (row) => blockLink(row.height)],
      ["Time", minedAt, "wide"],
      ...TRANSACTION,
      ["Transaction", (row) => hash(row.id, 16), "figure wide"],
    ], found, "Nothing is named so. Give a member's whole id, or 8 or more digits of a transaction's."),
    note("For a proof that anyone can check, run ", el("code", {}, "cloudletchain ledger prove"), "."),
  ];
}

export async function ledger(seen, params) {
  const shown = await (params.block ? oneBlock(params, seen.status.height) : params.q ? lookUp(params) : blocks(params));
  return (view) => show(view, shown);
}
