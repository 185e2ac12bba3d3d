function build(root, data, view) {
  const longest = Math.max(...data.clips.map((each) => each.seconds));
  const players = data.clips.map(({ label, sound, picture, seconds }) => {
    const svg = figure(96, `Spectrogram of ${label}`, 380), head = line([[0, 0], [0, 80]], "white");
    put(svg, image(picture, 0, 0, (380 * seconds) / longest, 80), head, ticks(longest, 4).map((at) =>
      text((380 * at) / longest, 93, `${at} s`, at ? "end" : "start")));
    const audio = clip(view, label, sound, (now) => head.setAttribute("transform", `translate(${(380 * now) / longest})`));
    return { audio, element: h("div", {}, h("strong", {}, label), svg, audio) };
  });
  const next = view.button("Switch to the next, at the same moment", () => {
    const at = players.findIndex(({ audio }) => !audio.paused), { audio } = players[(at + 1) % players.length];
    const now = at < 0 ? 0 : players[at].audio.currentTime;
    return audio.playPart(now < audio.duration ? now : 0);
  });
  root.append(h("div", { class: "columns" }, players.map(({ element }) => element)), bar(players.length > 1 && next));
}
