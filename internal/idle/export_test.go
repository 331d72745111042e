package idle

func (w *Watch) HasRealTimer() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.timerSet
}
