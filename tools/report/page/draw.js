// Draws the profile that html.cpp put into the page.

const profile = JSON.parse(document.getElementById("profile").textContent);
const totalSeconds = sum(profile.steps, (step) => step.seconds);
const shareOf = (seconds) => (totalSeconds > 0 ? seconds / totalSeconds : 0);

profile.kernels.forEach((kernel, number) => {
  Object.assign(kernel, { number, steps: [], template: kernel.schedule.split(" ")[0] });
});
for (const step of profile.steps) profile.kernels[step.kernel].steps.push(step);
// Those that ran, slowest first.
const kernels = profile.kernels.filter((kernel) => kernel.steps.length > 0);
for (const kernel of kernels) {
  kernel.calls = sum(kernel.steps, (step) => step.calls);
  kernel.seconds = sum(kernel.steps, (step) => step.seconds);
  kernel.bytes = kernel.steps[0].bytes;
  // Of a mean call, since the work may follow sizes that change within a run.
  kernel.flop = kernel.calls > 0 ? sum(kernel.steps, (step) => step.flop * step.calls) / kernel.calls : 0;
  kernel.gflops = kernel.seconds > 0 ? (1e-9 * kernel.flop * kernel.calls) / kernel.seconds : 0;
  kernel.nodes = kernel.steps.flatMap((step) => step.nodes);
}
kernels.sort((a, b) => b.seconds - a.seconds);

const templates = [...new Set(kernels.map((kernel) => kernel.template))];
const COLOURS = ["#3b7dd8", "#e8862e", "#2aa68a", "#c45ab3", "#d9b526", "#d9534f", "#7b6ee0"];
const colourOf = (template) => COLOURS[templates.indexOf(template)] ?? "#8a94a3";

// A shape that stands for a kernel, and leads to its row.
function mark(tag, attributes, kernel, tip) {
  const own = kernel ? { fill: colourOf(kernel.template) } : { fill: colourOf(null) };
  if (kernel) own["data-kernel"] = kernel.number;
  return svg(tag, { class: "mark", ...own, ...attributes }, svg("title", {}, tip));
}

function drawSummary(header) {
  document.title = `${profile.title} - Ingot profile`;
  const flop = sum(kernels, (kernel) => kernel.flop * kernel.calls);
  const machine = profile.device || counted(profile.threads, "thread");
  const figure = (value, meaning) => html("div", {}, html("b", {}, value), meaning);
  header.append(
    html("h1", {}, profile.title),
    html("p", {}, `Medians of ${counted(profile.runs, "run")} on ${machine}. `,
         profile.inputs.join(", "), html("br"),
         `${profile.target}. Build ${profile.build}, profiled by Ingot ${profile.version}.`),
    html("div", { class: "figures" },
         figure(duration(profile.seconds), "a run"),
         figure(duration(totalSeconds), `in ${counted(kernels.length, "kernel")}`),
         figure(work(flop), "by definition"),
         figure(size(profile.memory.arena), "arena"),
         figure(size(profile.parameters), "parameters")),
  );
}

function timeline() {
  const root = svg("svg", { viewBox: "0 0 1100 40", role: "img", "aria-label": "Steps in order" });
  let start = 0;
  for (const step of profile.steps) {
    const kernel = profile.kernels[step.kernel];
    const width = 1100 * shareOf(step.seconds);
    const tip = [`Step ${step.number}, ${kernel.symbol}: ${duration(step.seconds)}`, ...step.nodes];
    root.append(mark("rect", { x: start, width, height: 40 }, kernel, tip.join("\n")));
    start += width;
  }
  return root;
}

function legend() {
  return html("div", { class: "legend" }, templates.map((template) => {
    const seconds = sum(kernels, (kernel) => (kernel.template === template ? kernel.seconds : 0));
    return html("span", {}, html("i", { style: `background: ${colourOf(template)}` }),
                `${template} ${percent(shareOf(seconds))}`);
  }));
}

function kernelFacts(kernel) {
  const facts = [
    ["Schedule", html("code", {}, kernel.schedule)],
    ["One call", `${work(kernel.flop)} on ${size(kernel.bytes)}, to ${kernel.steps[0].result}`],
    ["Task", html("code", {}, kernel.task)],
  ];
  const tuned = profile.tuning?.kernels[kernel.number];
  if (tuned) {
    facts.push(["Tuning", `${counted(tuned.trials, "trial")}, ${tuned.failed} failed; ` +
                          `the best takes ${percent(tuned.best)} of the default's time`]);
  }
  for (const step of kernel.steps) {
    facts.push([`Step ${step.number}, ${duration(step.seconds)}`,
                step.nodes.map((node) => html("div", {}, html("code", {}, node)))]);
  }
  return html("dl", {}, facts.flatMap(([name, fact]) => [html("dt", {}, name), html("dd", {}, fact)]));
}

function kernelRow(kernel) {
  const cells = [kernel.symbol, kernel.nodes[0] ?? "", String(kernel.calls), duration(kernel.seconds),
                 percent(shareOf(kernel.seconds)), kernel.gflops.toFixed(1)];
  const width = percent(kernel.seconds / (kernels[0].seconds || 1));
  const bar = html("div", { class: "bar",
                            style: `width: ${width}; background: ${colourOf(kernel.template)}` });
  const row = html("details", { id: `kernel-${kernel.number}` },
                   html("summary", { class: "row" }, cells.map((cell) => html("span", {}, cell)), bar),
                   kernelFacts(kernel));
  row.addEventListener("toggle", () => {
    for (const shape of document.querySelectorAll(`[data-kernel="${kernel.number}"]`)) {
      shape.classList.toggle("chosen", row.open);
    }
  });
  return row;
}

function drawTimes(section) {
  const FIRST_ROWS = 15;
  const rows = kernels.map(kernelRow);
  const filter = html("input", { type: "search", placeholder: "Find a node, kernel or schedule",
                                 "aria-label": "Find a node, kernel or schedule" });
  const showAll = html("button", {}, `Show all ${kernels.length}`);
  showAll.hidden = kernels.length <= FIRST_ROWS;
  const update = () => {
    const wanted = filter.value.toLowerCase();
    rows.forEach((row, rank) => {
      const { symbol, schedule, nodes } = kernels[rank];
      row.hidden = wanted
        ? ![symbol, schedule, ...nodes].some((text) => text.toLowerCase().includes(wanted))
        : rank >= FIRST_ROWS && !showAll.hidden;
    });
  };
  filter.addEventListener("input", update);
  showAll.addEventListener("click", () => {
    showAll.hidden = true;
    update();
  });
  document.addEventListener("click", ({ target }) => {
    const row = document.getElementById(`kernel-${target.dataset?.kernel}`);
    if (!row) return;
    Object.assign(row, { hidden: false, open: true }).scrollIntoView({ block: "center" });
  });
  update();

  const headings = ["Kernel", "First ONNX node", "Calls", "Time", "Share", "GFLOP/s"];
  section.append(
    html("p", {}, "The steps in running order, then each kernel by its time. " +
                  "A row opens to its schedule and ONNX nodes, and a shape in any chart leads to its row."),
    timeline(), legend(), filter, showAll,
    html("div", { class: "kernels" },
         html("div", { class: "row heading" }, headings.map((text) => html("span", {}, text))), rows),
  );
}

const RECOMPILE = "This model's files do not record what this chart needs. Compile it again.";

function drawRoofline(section) {
  const busy = kernels.filter((kernel) => kernel.gflops > 0);
  const shown = busy.filter((kernel) => kernel.bytes > 0);
  if (shown.length === 0) {
    section.append(html("p", {}, busy.length > 0 ? RECOMPILE : "No kernel does arithmetic."));
    return;
  }
  const { flops, bytes } = profile.roofs;
  const peak = flops && 1e-9 * flops.value;
  const bandwidth = bytes && 1e-9 * bytes.value;
  const narrow = Object.entries(profile.narrow_peaks).map(([type, rate]) => [type, 1e-9 * rate]);
  const peaks = [peak, ...narrow.map(([, rate]) => rate)].filter(Boolean);
  const ridge = peaks.length > 0 && bandwidth && Math.max(...peaks) / bandwidth;
  const intensity = (kernel) => kernel.flop / kernel.bytes;
  const xAxis = logAxis("FLOP per byte", [...shown.map(intensity), ridge].filter(Boolean), digits);
  const yAxis = logAxis("GFLOP/s", [...shown.map((k) => k.gflops), ...peaks], digits);
  const { root, x, y, line } = chart(xAxis, yAxis, 440);

  for (const kernel of shown) {
    const r = 3 + 12 * Math.sqrt(kernel.seconds / kernels[0].seconds);
    const tip = `${kernel.symbol}: ${digits(kernel.gflops)} GFLOP/s in ${kernel.operands}, ` +
                `${digits(intensity(kernel))} FLOP per byte, ${duration(kernel.seconds)}`;
    root.append(mark("circle", { cx: x(intensity(kernel)), cy: y(kernel.gflops), r }, kernel, tip));
  }
  for (const rate of peaks) {
    line([[bandwidth ? Math.max(rate / bandwidth, xAxis.low) : xAxis.low, rate], [xAxis.high, rate]]);
  }
  if (bandwidth) {
    const first = Math.max(xAxis.low, yAxis.low / bandwidth);
    const last = ridge || Math.min(xAxis.high, yAxis.high / bandwidth);
    if (first < last) line([first, last].map((at) => [at, at * bandwidth]));
  }

  const roofText = (roof, name, value, unit, flag) =>
    roof ? `The ${name} roof is ${digits(value)} ${unit}, ${roof.measured ? "measured here" : "as given"}. `
         : `There is no ${name} roof; give ${flag}. `;
  section.append(
    html("p", {}, roofText(flops, "arithmetic", peak, "GFLOP/s", "--peak-gflops"),
         ...narrow.map(([type, rate]) => `For ${type} it is ${digits(rate)}, measured here. `),
         roofText(bytes, "memory", bandwidth, "GB/s", "--bandwidth"),
         "Bytes are the sizes of a kernel's arguments, and FLOP are those of its definition, " +
         "so a kernel passes a roof if its data is in a cache or it uses a fast algorithm. " +
         "Larger circles take more time."),
    root,
  );
}

function drawMemory(section) {
  const { arena, buffers, calls } = profile.memory;
  if (buffers.length === 0) {
    section.append(html("p", {}, arena > 0 ? RECOMPILE : "This plan needs no arena."));
    return;
  }
  const steps = Math.max(calls, most(buffers.map((buffer) => buffer.last + 1)));
  const { root, x, y } = chart(linearAxis("Step", steps, String, 1),
                               linearAxis("Offset in the arena", arena, size, 1), 400);
  const kernelAt = new Map(profile.steps.map((step) => [step.number, profile.kernels[step.kernel]]));
  const live = new Array(steps).fill(0);
  for (const { name, offset, bytes, first, last } of buffers) {
    for (let step = first; step <= last; ++step) live[step] += bytes;
    const place = { x: x(first), width: x(last + 1) - x(first), y: y(offset + bytes),
                    height: Math.max(y(offset) - y(offset + bytes), 1) };
    root.append(mark("rect", place, kernelAt.get(first),
                     `${name}\n${size(bytes)}, steps ${first} to ${last}`));
  }
  section.append(
    html("p", {}, "Each box is a buffer from its first use to its last, in the colour of the kernel " +
                  `that first writes it. ${size(sum(buffers, (buffer) => buffer.bytes))} in ` +
                  `${counted(buffers.length, "buffer")} share an arena of ${size(arena)}. ` +
                  `At most ${size(most(live))} are in use at once, at step ${live.indexOf(most(live))}.`),
    root,
  );
}

// The fastest trial of each kernel in each of a few hundred columns: more cannot be told apart.
function visibleTrials(trials) {
  const columns = Math.min(trials.length, 300);
  const fastest = new Map();
  trials.forEach(([kernel, relative], index) => {
    const key = `${kernel} ${Math.floor((index * columns) / trials.length)}`;
    if (relative !== null && !(fastest.get(key)?.relative < relative)) {
      fastest.set(key, { number: index + 1, kernel: profile.kernels[kernel], relative });
    }
  });
  return [...fastest.values()];
}

function drawTuning(section) {
  section.hidden = false;
  const { trials, points, kernels: tuned } = profile.tuning;
  const dots = visibleTrials(trials);
  if (dots.length === 0) {
    section.append(html("p", {}, "The database has no timed trial of these kernels for this target."));
    return;
  }
  const xAxis = linearAxis("Trials", trials.length, String, 1);
  const [before, after] = [points[0][1], points.at(-1)[1]];
  const curve = chart(xAxis, linearAxis("Time in a run", 1.1 * most(points.map((p) => p[1])), duration), 280);
  curve.line(points.flatMap(([from, seconds], i) =>
    [[from, seconds], [points[i + 1]?.[0] ?? trials.length, seconds]]));

  const ratios = [1, ...dots.map((dot) => dot.relative)];
  const cloud = chart(xAxis, logAxis("Over the default's time", ratios, (r) => `${digits(r)}×`), 280);
  for (const { number, kernel, relative } of dots) {
    cloud.root.append(mark("circle", { cx: cloud.x(number), cy: cloud.y(relative), r: 3.5 }, kernel,
                           `Trial ${number}, ${kernel.symbol}: ${digits(relative)}×`));
  }
  cloud.line([[0, 1], [trials.length, 1]]);

  const failed = trials.filter(([, relative]) => relative === null).length;
  section.append(
    html("p", {}, `By the tuner's own measurements, ${counted(trials.length, "trial")} (${failed} failed) ` +
                  `took ${counted(Object.keys(tuned).length, "kernel")} from ${duration(before)} to ` +
                  `${duration(after)} a run. The curve follows the schedules in use, so it rises ` +
                  "where the whole model rejected a winner. Below it are the trials themselves."),
    curve.root, cloud.root,
  );
}

drawSummary(document.getElementById("summary"));
drawTimes(document.getElementById("time"));
drawRoofline(document.getElementById("roofline"));
drawMemory(document.getElementById("memory"));
if (profile.tuning) drawTuning(document.getElementById("tuning"));
