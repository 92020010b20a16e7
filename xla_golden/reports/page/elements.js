"use strict";
// Every string becomes a text node here, so no name is ever read as markup.

const settings = JSON.parse(document.getElementById("settings").textContent);

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** A sentence, with its `quoted` names as code. */
function prose(text) {
  return text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? el("code", "", part) : part));
}

function number(value) {
  return value === null ? "?" : value.toLocaleString("en-US");
}
