// Elements, numbers as text, and axes. All content enters the page as text nodes and is never
// parsed, so a name from a model stays a name.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child);
  return node;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

const digits = (value) => String(Number(value.toPrecision(3)));
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function withUnit(value, units) {
  let step = 0;
  for (; value >= 999.5 && step + 1 < units.length; ++step) value /= 1000;
  return value === 0 ? "0" : `${digits(value)} ${units[step]}`;
}

const duration = (seconds) => withUnit(seconds * 1e9, ["ns", "µs", "ms", "s"]);
const size = (bytes) => withUnit(bytes, ["B", "kB", "MB", "GB"]);
const work = (flop) => withUnit(flop, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);

// An axis has `ticks`, their `text`, and `at`, which gives a value's place from 0 to 1.

function linearAxis(title, high, text, finestStep = 0) {
  high ||= 1;
  const power = 10 ** Math.floor(Math.log10(high / 8));
  const step = Math.max([1, 2, 5, 10].find((n) => n * power >= high / 8) * power, finestStep);
  const ticks = Array.from({ length: Math.floor(high / step) + 1 }, (_, i) => i * step);
  return { title, ticks, text, at: (value) => value / high };
}

function logAxis(title, values, text) {
  const low = least(values) / 1.5;
  const high = most(values) * 1.5;
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; ++power) {
    for (const n of high / low > 3000 ? [1] : [1, 2, 5]) ticks.push(n * 10 ** power);
  }
  return {
    title,
    text,
    low,
    high,
    ticks: ticks.filter((tick) => tick >= low && tick <= high),
    at: (value) => Math.log(value / low) / Math.log(high / low),
  };
}

// A drawing with its grid. `x` and `y` give a value's place in it.
function chart(xAxis, yAxis, height) {
  const [width, left, right, top, bottom] = [1100, 84, 24, 12, 44];
  const x = (value) => left + xAxis.at(value) * (width - left - right);
  const y = (value) => height - bottom - yAxis.at(value) * (height - bottom - top);
  const root = svg("svg", {
    viewBox: `0 0 ${width} ${height}`,
    role: "img",
    "aria-label": `${yAxis.title} by ${xAxis.title}`,
  });
  const label = (attributes, text) =>
    root.append(svg("text", { "text-anchor": "middle", ...attributes }, text));
  for (const tick of xAxis.ticks) {
    root.append(svg("path", { class: "grid", d: `M${x(tick)} ${top}V${height - bottom}` }));
    label({ x: x(tick), y: height - bottom + 16 }, xAxis.text(tick));
  }
  for (const tick of yAxis.ticks) {
    root.append(svg("path", { class: "grid", d: `M${left} ${y(tick)}H${width - right}` }));
    label({ x: left - 8, y: y(tick) + 4, "text-anchor": "end" }, yAxis.text(tick));
  }
  label({ x: (left + width - right) / 2, y: height - 6 }, xAxis.title);
  label({ transform: `translate(12 ${(top + height - bottom) / 2}) rotate(-90)` }, yAxis.title);
  const line = (points) => {
    const path = points.map(([a, b]) => `${x(a)},${y(b)}`).join(" ");
    root.append(svg("polyline", { class: "curve", points: path }));
  };
  return { root, x, y, line };
}
