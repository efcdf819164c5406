"""What the student-teacher wrapper is made of: the teacher, adapters and masks."""
