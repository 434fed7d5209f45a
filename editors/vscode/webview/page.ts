// What every view needs. Data reaches the page only as text nodes and attribute values.

import type { FromView } from "../common/messages.ts";

const host = acquireVsCodeApi();

export function send(message: FromView): void {
  host.postMessage(message);
}

export function listen<Message>(receive: (message: Message) => void): void {
  window.addEventListener("message", (event) => receive(event.data));
  send({ type: "ready" });
}

type Attributes = Record<string, string | number>;
export type Child = Node | string;

function fill<E extends Element>(element: E, attributes: Attributes, children: Child[]): E {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

export function html<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  return fill(document.createElement(tag), attributes, children);
}

export function svg<Tag extends keyof SVGElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): SVGElementTagNameMap[Tag] {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function button(label: string, action: () => void, title?: string): HTMLButtonElement {
  const element = html("button", title ? { title, "aria-label": title } : {}, label);
  element.addEventListener("click", action);
  return element;
}

/** Leaves the same text alone, so that a screen reader does not repeat it. */
export function setText(element: Element, text: string): void {
  if (element.textContent !== text) element.textContent = text;
}
