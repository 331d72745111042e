package verdict

// A scoped name lends to Connect's calls as it does to gRPC's. The analysis does not follow
// those, so it says where they are.

// judgeConnect makes j no better than unknown if Connect serves the method too.
func (c *checker) judgeConnect(j *Judgement, name string) {
	registration := c.connect.Served[name]
	if registration == nil || j.Verdict == Keeps {
		return
	}
	j.Verdict = Unknown
	j.Reason = "Connect serves it, and rebufvet does not read Connect's handlers; test it with rebuftest"
	j.Path = []Step{c.step(registration.Pos(), "registered with Connect")}
}

func (c *checker) checkConnect() {
	for _, call := range c.connect.HandWritten {
		c.addUnchecked(call, "a Connect handler was not read", "test its procedure with rebuftest before you scope it")
	}
	for _, call := range c.connect.Clients {
		c.addUnchecked(call, "a Connect client's replies were not followed", "test its callers with rebuftest")
	}
}
