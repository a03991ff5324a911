// What the flame graph and the page do with names: shorten them and search them. It is a plain
// script, which goes before those that use it.
/* exported shortenName, matcherOf */
"use strict";

/** An operator's name and an arrow are words, so that their signs open and close nothing. */
const NAME_TOKENS = /\boperator(?:\(\)|<=>|<<=?|>>=?|[<>]=?|->\*?)|->|::(?!<)|[\w\x80-\uffff]+|[^]/g;
/** The least of a word that is worth keeping. */
const PIECE_MIN = 4;
const NAME_WORD = /^[\w\x80-\uffff]/;

/**
 * The name's scopes, and last the function. In brackets, a path loses all but its last word, and
 * what is more than `depthMax` deep is left out. Rust's leading `<Type as Trait>` always stays.
 * @param {string[]} tokens
 * @param {number} depthMax
 * @returns {string[]} nothing if the brackets do not pair
 */
function scopesOf(tokens, depthMax) {
    const scopes = [];
    let scope = "";
    let depth = 0;
    let hiding = false;
    for (const [index, token] of tokens.entries()) {
        if ((token === ">" || token === ")") && --depth < 0) return [];
        const shown = Math.max(depthMax, scopes.length === 0 && tokens[0] === "<" ? 1 : 0);
        const inPath = token === "::" || (tokens[index + 1] === "::" && NAME_WORD.test(token));
        const wasHiding = hiding;
        hiding = depth > shown || (depth > 0 && inPath);
        if (hiding) {
            if (!wasHiding) scope += "…";
        } else if (token === "::" && !scope.startsWith("operator ")) {
            scopes.push(scope);
            scope = "";
        } else {
            scope += token;
        }
        if (token === "<" || token === "(") depth++;
    }
    return depth ? [] : [...scopes, scope];
}

/**
 * Where the function's own name starts: a closure or a hash belongs to what comes before it.
 * @param {string[]} scopes
 */
function ownScope(scopes) {
    let own = scopes.length - 1;
    if (own && scopes[own].startsWith("operator()") && scopes[own - 1].startsWith("{")) own--;
    while (own && /^\{|^h[0-9a-f]{16}$/.test(scopes[own])) own--;
    return own;
}

/**
 * The name in at most `room` characters, by the rule that views/shorten.h states.
 * @param {string} name
 * @param {number} room
 */
function shortenName(name, room) {
    const fits = (/** @type {string} */ text) =>
        text.length <= room || (text.length <= 2 * room && [...text].length <= room);
    const cut = (/** @type {string} */ text) =>
        fits(text) ? text : [...text.slice(0, 2 * room)].slice(0, room - 1).join("") + "…";
    if (room < 1) return "";
    if (fits(name)) return name;
    const plain = () => {
        const offset = /\+0x[^+]*$/.exec(name)?.[0] ?? "";
        const left = room - [...offset].length;
        return offset && left >= PIECE_MIN
            ? [...name].slice(0, left - 1).join("") + "…" + offset
            : cut(name);
    };
    if (!name.includes("::")) return plain();

    const tokens = name.match(NAME_TOKENS) ?? [];
    let scopes = [name];
    for (let depthMax = 2; depthMax >= 0; depthMax--) {
        scopes = scopesOf(tokens, depthMax);
        if (scopes.length === 0) return plain();
        if (fits(scopes.join("::"))) return scopes.join("::");
    }
    const own = ownScope(scopes);
    const from = (/** @type {number} */ first) => scopes.slice(first).join("::");
    const forms = [];
    for (let first = 2; first < own; first++) forms.push(`${scopes[0]}::…::${from(first)}`);
    if (own > 1) forms.push(`…::${from(own - 1)}`);
    if (own > 0) {
        const owner = /^\w*/.exec(scopes[own - 1])?.[0] ?? "";
        const kept = Math.min(room - [...`…::${from(own)}`].length, owner.length);
        if (kept >= PIECE_MIN) forms.push(`…${owner.slice(-kept)}::${from(own)}`);
        forms.push(`…::${from(own)}`);
    }
    return forms.find(fits) ?? cut(from(own));
}

/**
 * What a search means. Text that occurs in one of the names is taken literally, and so is text
 * that looks like a name, as `operator()` and `[sleeping]` do. Any other is a regular expression,
 * if it can be one. Text without capitals matches either case.
 * @param {string} text
 * @param {Iterable<string>} names  all that will be searched
 * @returns {{matches: (name: string) => boolean, isPattern: boolean}}
 */
function matcherOf(text, names) {
    const anyCase = text === text.toLowerCase();
    const contains = (/** @type {string} */ name) =>
        (anyCase ? name.toLowerCase() : name).includes(text);
    const literal = { matches: contains, isPattern: false };
    const hasSigns = /[\\^$.*+?()[\]{}|]/.test(text);
    const looksLikeName = /(?<!\\)(\(\)|\[\])|^\[[\w. ]{4,}\]$/.test(text) && !/[\\|]/.test(text);
    if (!hasSigns || looksLikeName) return literal;
    for (const name of names) if (contains(name)) return literal;
    try {
        const pattern = new RegExp(text, anyCase ? "i" : "");
        return { matches: (name) => pattern.test(name), isPattern: true };
    } catch {
        return literal;
    }
}
