async function build(root, data, view) {
  // A stream that has been heard once, perhaps before the page was reloaded, does not start again by itself.
  const finished = await view.call("finished");
  root.append(finished ? storedStream(view, finished) : liveStream(view, (index) => view.call("chunk", index), () => view.call("stop")));
}
