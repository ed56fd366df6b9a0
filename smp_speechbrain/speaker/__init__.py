"""Speaker back ends: trained once, they enrol speakers and score recordings against them."""
