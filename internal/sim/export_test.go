package sim

// WakeUps counts the times that the fabric's goroutine or one of its timers woke.
func (f *Fabric) WakeUps() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.wakeUps
}
