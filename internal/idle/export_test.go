package idle

func (w *Watch) HasRealTimer() bool { return w.timerSet.Load() }
